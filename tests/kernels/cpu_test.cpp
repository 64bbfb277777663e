#include "kernels/cpu.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "kernels/outer_products.h"

namespace vit::test {
namespace {

TEST(KernelTargets, NamingTheTargetKeepsTheLimit) {
  hwy::DisableTargets(HWY_AVX2 - 1);  // As follow_isa_limit does for AVX2.
  const std::string name = kernels::vector_target();
  EXPECT_FALSE(kernels::has_outer_products(kernels::Type::bf16)) << "kernels run on AVX-512, not on " << name;
  hwy::DisableTargets(0);
  kernels::follow_isa_limit();
}

}  // namespace
}  // namespace vit::test
