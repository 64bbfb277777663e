#include "kernels/matmul.h"

#include <hwy/detect_compiler_arch.h>
#include <omp.h>

#include <array>
#include <dnnl.hpp>
#include <map>

#include "kernels/outer_products.h"
#include "kernels/portable_products.h"
#include "kernels/rows.h"

namespace vit::kernels {
namespace {

using dnnl::memory;

constexpr bool kIsPortable = HWY_ARCH_X86 == 0;

/// The row count that packed layouts are chosen for.
constexpr int64_t kTypicalRows = 192;

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

/// oneDNN plans and runs for OpenMP's thread count.
class SingleThreaded {
 public:
  SingleThreaded() { omp_set_num_threads(1); }
  SingleThreaded(const SingleThreaded&) = delete;
  SingleThreaded& operator=(const SingleThreaded&) = delete;
  ~SingleThreaded() { omp_set_num_threads(previous_); }

 private:
  int previous_ = omp_get_max_threads();
};

memory::data_type data_type(Type type) {
  constexpr std::array kTypes{memory::data_type::f32, memory::data_type::bf16, memory::data_type::u8,
                              memory::data_type::s8};
  return kTypes.at(static_cast<size_t>(type));
}

memory::desc describe(const Operand& operand) {
  const int64_t stride = operand.matrix.stride;
  if (operand.count > 1) {
    return {{operand.count, operand.rows(), operand.cols()},
            data_type(operand.matrix.type),
            operand.transposed ? memory::dims{operand.step, 1, stride} : memory::dims{operand.step, stride, 1}};
  }
  return {{operand.rows(), operand.cols()},
          data_type(operand.matrix.type),
          operand.transposed ? memory::dims{1, stride} : memory::dims{stride, 1}};
}

/// Everything about an operand but its address.
using Shape = std::array<int64_t, 6>;

Shape shape_of(const Operand& operand) {
  const Matrix& matrix = operand.matrix;
  return {matrix.rows,
          matrix.cols,
          operand.transposed ? -matrix.stride : matrix.stride,
          static_cast<int64_t>(matrix.type),
          operand.count,
          operand.step};
}

/// A primitive with its argument handles made once, so that a call costs well under a microsecond.
class Call {
 public:
  Call(dnnl::primitive primitive, const memory::desc& scratchpad,
       std::initializer_list<std::pair<int, memory::desc>> arguments)
      : primitive_(std::move(primitive)), scratchpad_bytes_(scratchpad.get_size()) {
    for (const auto& [slot, description] : arguments) add(slot, description);
    add(DNNL_ARG_SCRATCHPAD, scratchpad);
  }

  /// `addresses` follow the constructor's arguments.
  void run(std::initializer_list<const void*> addresses) const {
    thread_local const dnnl::stream stream(engine());
    const auto scratchpad = allocate(scratchpad_bytes_);
    auto handle = handles_.begin();
    for (const void* address : addresses) (handle++)->set_data_handle(const_cast<void*>(address));
    handle->set_data_handle(scratchpad.get());
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_.get(), stream.get(), static_cast<int>(slots_.size()), slots_.data()),
        "a matrix product failed");
  }

 private:
  void add(int slot, const memory::desc& description) {
    handles_.emplace_back(description, engine(), nullptr);
    slots_.push_back({slot, handles_.back().get()});
  }

  dnnl::primitive primitive_;
  size_t scratchpad_bytes_;
  std::vector<memory> handles_;
  std::vector<dnnl_exec_arg_t> slots_;
};

enum class Kind : uint8_t { product, accumulate, packed, packed_with_bias, pack };

/// Handles are per thread; oneDNN's own cache shares the generated code between threads.
template <class Make>
void call(Kind kind, const Shape& a, const Shape& b, const Shape& c, std::initializer_list<const void*> addresses,
          const Make& make) {
  thread_local std::map<std::tuple<Kind, Shape, Shape, Shape>, Call> calls;
  const SingleThreaded alone;
  const std::tuple key{kind, a, b, c};
  auto found = calls.find(key);
  if (found == calls.end()) found = calls.emplace(key, make()).first;
  found->second.run(addresses);
}

dnnl::primitive_attr attributes(bool accumulate) {
  dnnl::primitive_attr result;
  result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  if (accumulate) {
    dnnl::post_ops sum;
    sum.append_sum();
    result.set_post_ops(sum);
  }
  return result;
}

Call make_product(const memory::desc& a, const memory::desc& b, const memory::desc& bias, const memory::desc& c,
                  bool accumulate) {
  const dnnl::matmul::primitive_desc plan(engine(), a, b, bias, c, attributes(accumulate));
  return {dnnl::matmul(plan),
          plan.scratchpad_desc(),
          {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_BIAS, bias}, {DNNL_ARG_DST, c}}};
}

void product(Kind kind, const Operand& a, const Operand& b, const Operand& c) {
  if constexpr (kIsPortable) {
    const auto one = [](const Operand& stack, int64_t i) {
      return stack.transposed ? transposed(stack.at(i)) : stack.at(i);
    };
    for (int64_t i = 0; i < a.count; ++i)
      multiply_portably(one(a, i), one(b, i), nullptr, c.at(i), kind == Kind::accumulate);
    return;
  }
  if (a.transposed && !b.transposed && has_outer_products(a.matrix.type)) {
    for (int64_t i = 0; i < a.count; ++i) sum_outer_products(a.at(i), b.at(i), c.at(i), kind == Kind::accumulate);
    return;
  }
  call(kind, shape_of(a), shape_of(b), shape_of(c), {a.matrix.data, b.matrix.data, nullptr, c.matrix.data},
       [&] { return make_product(describe(a), describe(b), {}, describe(c), kind == Kind::accumulate); });
}

/// Kept, because oneDNN takes longer to choose one than to pack a matrix in it, and a model has few shapes.
const memory::desc& packed_layout(int64_t rows, int64_t cols, Type type) {
  thread_local std::map<std::tuple<int64_t, int64_t, Type>, memory::desc> layouts;
  memory::desc& layout = layouts[{rows, cols, type}];
  if (!layout.is_zero()) return layout;
  if constexpr (kIsPortable) return layout = {{rows, cols}, data_type(type), memory::format_tag::ab};
  const SingleThreaded alone;
  const auto any = memory::format_tag::any;
  const dnnl::matmul::primitive_desc plan(
      engine(), {{kTypicalRows, rows}, data_type(type == Type::s8 ? Type::u8 : type), any},
      {{rows, cols}, data_type(type), any}, {{kTypicalRows, cols}, memory::data_type::f32, any});
  return layout = plan.weights_desc();
}

}  // namespace

void multiply(const Operand& a, const Operand& b, const Operand& c) { product(Kind::product, a, b, c); }

void multiply_add(const Operand& a, const Operand& b, const Operand& c) { product(Kind::accumulate, a, b, c); }

struct PackedMatrix::Layout {
  Shape shape;
  memory::desc description;
};

void PackedMatrix::pack(const Operand& b, Type type) {
  if (b.transposed && b.matrix.type != type) {  // oneDNN transposes much faster when it need not convert too.
    const Buffer converted(type, b.matrix.rows, b.matrix.cols);
    copy(b.matrix, converted);
    pack(transposed(converted), type);
    return;
  }
  const Shape shape{b.rows(), b.cols(), 0, static_cast<int64_t>(type)};
  if (!layout_ || layout_->shape != shape) {
    layout_ = std::make_shared<Layout>(shape, packed_layout(b.rows(), b.cols(), type));
    memory_ = allocate(layout_->description.get_size());
  }
  call(Kind::pack, shape_of(b), shape, {}, {b.matrix.data, memory_.get()}, [&] {
    const dnnl::reorder::primitive_desc plan(engine(), describe(b), engine(), layout_->description, attributes(false));
    return Call(dnnl::reorder(plan), plan.scratchpad_desc(),
                {{DNNL_ARG_FROM, describe(b)}, {DNNL_ARG_TO, layout_->description}});
  });
}

void PackedMatrix::multiply(const Matrix& a, const float* bias, const Matrix& c) const {
  if constexpr (kIsPortable) {
    const Matrix plain{memory_.get(), static_cast<Type>(layout_->shape[3]), a.cols, c.cols, c.cols};
    multiply_portably(a, plain, bias, c, /*accumulate=*/false);
    return;
  }
  call(bias != nullptr ? Kind::packed_with_bias : Kind::packed, shape_of(a), layout_->shape, shape_of(c),
       {a.data, memory_.get(), bias, c.data}, [&] {
         const memory::desc row = bias != nullptr ? describe(dense(nullptr, 1, c.cols)) : memory::desc();
         return make_product(describe(a), layout_->description, row, describe(c), false);
       });
}

}  // namespace vit::kernels
