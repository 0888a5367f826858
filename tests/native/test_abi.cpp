// A program compiled against this release must keep working with later libraries.
#include <doctest/doctest.h>

#include <memory>

#include "api/boundary.h"
#include "released_abi.h"

namespace oe {
namespace {

// A struct as it was first released, and as a later library has it.
struct First {
  size_t size;
  int64_t kept;
};

struct Grown {
  size_t size;
  int64_t kept;
  int64_t added;
};

}  // namespace

template <>
constexpr size_t kFirstSize<Grown> = sizeof(First);

namespace {

TEST_CASE("a later library reads and writes only what an older program's struct has") {
  const auto memory = std::make_unique<Grown>(Grown{sizeof(First), 7, -1});  // `added` is the program's next variable
  Grown whole = sized(memory.get(), "options");
  CHECK(whole.kept == 7);
  CHECK(whole.added == 0);
  whole.kept = whole.added = 8;
  write_back(whole, memory.get());
  CHECK(memory->kept == 8);
  CHECK(memory->added == -1);
}

TEST_CASE("the structs that have grown are still taken at their first size") {
  CHECK(kFirstSize<oe_train_options> == 160);
  CHECK(kFirstSize<oe_ensemble_options> == 96);
  CHECK(kFirstSize<oe_train_outputs> == 176);
  CHECK(kFirstSize<oe_optimizer> == 160);
  CHECK(kFirstSize<oe_state> == 176);
  CHECK(kFirstSize<oe_order_part> == 232);
  CHECK(kFirstSize<oe_batch> == 200);
}

TEST_CASE("a size that no release up to this one has had is refused") {
  for (const size_t size : {sizeof(size_t), sizeof(First) + 1, sizeof(Grown) + 8}) {
    const Grown options{size, 0, 0};
    CHECK_THROWS_WITH(sized(&options, "options"), doctest::Contains("options.size is"));
  }
}

TEST_CASE("the optimizers' defaults are PyTorch's") {
  for (const int32_t kind : {OE_SGD, OE_ADAM, OE_ADAMW}) {
    const oe_optimizer optimizer = oe_default_optimizer(kind);
    CHECK(oe_optimizer_check(&optimizer) == OE_OK);
    CHECK(*optimizer.lr.data == 1e-3);
    CHECK(*optimizer.momentum.data == 0);
    CHECK(*optimizer.beta1.data == 0.9);
    CHECK(*optimizer.beta2.data == 0.999);
    CHECK(*optimizer.eps.data == 1e-8);
    CHECK(*optimizer.weight_decay.data == (kind == OE_ADAMW ? 0.01 : 0));
  }
}

}  // namespace
}  // namespace oe
