// Checks an ensemble's batch and brings it into the kernels' types, in memory that was set aside beforehand.
#pragma once

#include <memory>
#include <vector>

#include "core/ensemble.h"
#include "cuda/backend.h"

namespace oe {

template <class T>
class BatchReader {
 public:
  // `device` is -1 on the CPU.
  BatchReader(const Network& net, int64_t runs, int64_t batch_size, int device, void* stream);

  // The result holds until the next call. `host_mask` is its mask, or everything if that is on a GPU.
  Batch<T> read(const oe_batch& batch);
  [[nodiscard]] const Mask& host_mask() const { return host_mask_; }

 private:
  // Room for one array, as numbers of T or as ids.
  struct Room {
    std::vector<T> on_host;
    std::unique_ptr<void, cuda::FreeOn> on_gpu;
  };

  [[nodiscard]] Room make_room(int64_t columns) const;
  void check_place(const oe_array& array, const char* name) const;
  Mask read_mask(const oe_array& mask);
  template <class Stored>
  PerRun<Stored> read_array(const oe_array& array, Bounds bounds, Room& room, Unchecked& unchecked) const;
  void read_targets(const oe_batch& batch, Batch<T>& result);
  void read_objective(const oe_batch& batch, Batch<T>& result);

  Network net_;
  int64_t runs_;
  int64_t batch_size_;
  int device_;
  void* stream_;
  Room inputs_;
  Room targets_;
  Room weights_;
  int64_t examples_per_run_ = 0;
  Mask host_mask_{};
};

extern template class BatchReader<float>;
extern template class BatchReader<double>;

}  // namespace oe
