#include "cpu/instruction_sets.h"

#include "core/error.h"

// Declares the kernels in one instruction set's namespace, and lists them.
#define OE_KERNELS_OF(isa)                                                                       \
  namespace isa {                                                                                \
  template <class T>                                                                             \
  CpuKernel<T> tile_kernel();                                                                    \
  template <class T>                                                                             \
  CpuKernel<T> lane_kernel();                                                                    \
  template <class T>                                                                             \
  Derivatives<T> derivative_kernels();                                                           \
  constexpr std::tuple kKernels{                                                                 \
      CpuKernels<float>{tile_kernel<float>, lane_kernel<float>, derivative_kernels<float>},      \
      CpuKernels<double>{tile_kernel<double>, lane_kernel<double>, derivative_kernels<double>}}; \
  }

namespace oe {

OE_KERNELS_OF(scalar)
#ifdef OE_HAS_AVX512
OE_KERNELS_OF(avx512)
#endif
#ifdef OE_HAS_AVX2
OE_KERNELS_OF(avx2)
#endif
#ifdef OE_HAS_NEON
OE_KERNELS_OF(neon)
#endif

namespace {

bool always() { return true; }

#if defined(OE_HAS_AVX2) || defined(OE_HAS_AVX512)
bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
#endif

#ifdef OE_HAS_AVX512
bool has_avx512() {
#ifdef OE_EMULATE_AVX512
  return has_avx2();
#else
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
#endif
}
#endif

constexpr InstructionSet kBuilt[] = {
#ifdef OE_HAS_AVX512
    {"avx512", has_avx512, avx512::kKernels},
#endif
#ifdef OE_HAS_AVX2
    {"avx2", has_avx2, avx2::kKernels},
#endif
#ifdef OE_HAS_NEON
    {"neon", always, neon::kKernels},
#endif
    {"scalar", always, scalar::kKernels},
};

}  // namespace

const InstructionSet* available_instruction_set(int index) {
  for (const InstructionSet& set : kBuilt) {
    if (set.is_supported() && index-- == 0) return &set;
  }
  return nullptr;
}

const InstructionSet& instruction_set_named(std::string_view name) {
  for (const InstructionSet& set : kBuilt) {
    if ((name == "auto" || name == set.name) && set.is_supported()) return set;
  }
  if (name != "avx512" && name != "avx2" && name != "neon") {
    refuse("the instruction set (ORDERENGINE_ISA) is '", name, "', but must be 'scalar', 'avx2', 'avx512' or 'neon'");
  }
  throw Error(OE_BACKEND_UNAVAILABLE,
              join("this CPU can't run the instruction set '", name, "'; unset ORDERENGINE_ISA, or set it to '",
                   available_instruction_set(0)->name, "'"));
}

}  // namespace oe
