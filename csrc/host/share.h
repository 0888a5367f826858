// Shares the pieces of one operation among a worker's crew.
#pragma once

#include "host/worker.h"

namespace oe::inline OE_TARGET {

// Calls body(index, member) for each index below `count`. A member gets the same indices each time, and so keeps the
// same weights in its cache.
template <class Body>
OE_INLINE void share(Worker& worker, int count, int64_t operations_each, Body body) {
  constexpr int64_t kOperationsPerMeeting = 40'000;
  constexpr int64_t kOperationsPerRound = int64_t{1} << 31;  // between rounds the call can be cancelled
  const int members = worker.crew_size();
  if (members == 1 || count * operations_each < kOperationsPerMeeting) {
    for (int index = 0; index < count; ++index) {
      body(index, 0);
      worker.spend(operations_each);
    }
    return;
  }
  struct Round {
    Body& body;
    int members;
    int64_t first;
    int64_t count;
  };
  const int64_t most = members * divide_up(kOperationsPerRound, operations_each);
  for (int64_t first = 0; first < count; first += most) {
    const Round round{body, members, first, lesser(most, count - first)};
    worker.run_on_crew(
        [](const void* context, int member) {
          const Round& mine = *static_cast<const Round*>(context);
          for (int64_t k = member; k < mine.count; k += mine.members)
            mine.body(static_cast<int>(mine.first + k), member);
        },
        &round);
    worker.spend(round.count * operations_each);
  }
}

}  // namespace oe::inline OE_TARGET
