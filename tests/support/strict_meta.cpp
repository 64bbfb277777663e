#include "support/strict_meta.h"

#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>

namespace vit::test {
namespace {

template <class Change>
void change_tensors(std::span<c10::IValue> values, const Change& change) {
  for (c10::IValue& value : values) {
    if (value.isTensor() && value.toTensor().defined()) value = change(value.toTensor());
    if (!value.isTensorList()) continue;
    std::vector<at::Tensor> list = value.toTensorVector();
    std::ranges::transform(list, list.begin(), change);
    value = list;
  }
}

/// Finds the results' shapes by running on zeros.
void run_on_the_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  change_tensors(std::span(*stack).last(op.schema().arguments().size()), [&](const at::Tensor& tensor) {
    TORCH_CHECK(tensor.is_meta() || tensor.dim() == 0, op.schema().name(), " got a tensor on another device");
    return tensor.is_meta() ? at::zeros_like(tensor, at::device(at::kCPU)) : tensor;
  });
  op.callBoxed(stack);
  change_tensors(std::span(*stack).last(op.schema().returns().size()),
                 [](const at::Tensor& tensor) { return at::empty_like(tensor, at::device(at::kMeta)); });
}

/// Views, factories and `out=` forms keep their own kernels.
bool computes(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  const std::string& name = schema.name();
  if (!name.starts_with("aten::") || name.starts_with("aten::resize") || name == "aten::set_" || name == "aten::copy_")
    return false;
  if (name.starts_with("aten::convolution") || name.starts_with("aten::_fused_")) return schema.overload_name().empty();
  const auto is_special = [](const c10::Argument& argument) {
    return argument.is_out() || argument.name() == "device" ||
           (argument.alias_info() != nullptr && !argument.alias_info()->isWrite());
  };
  const bool has_kernel = op.hasKernelForDispatchKey(c10::DispatchKey::CPU) ||
                          op.hasKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd);
  return has_kernel && name != "aten::_local_scalar_dense" && std::ranges::none_of(schema.arguments(), is_special);
}

}  // namespace

StrictMeta::StrictMeta() {
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (op && computes(*op))
      kernels_.impl(c10::toString(name).c_str(), torch::CppFunction::makeFromBoxedFunction<run_on_the_cpu>());
  }
}

}  // namespace vit::test
