#include "kernels/layers.h"
#include "kernels/steps.h"

namespace vit::kernels {
namespace {

class Mlp : public Layer {
 public:
  explicit Mlp(const MlpSpec& spec)
      : spec_(spec), hidden_(spec.up.weight.rows), residual_(spec.norm, spec.branch, spec.up.weight.cols) {}

  // Only the activation's input is kept: recomputing the norm and the activation is cheaper than fetching them.
  void forward(const Matrix& x, const Matrix& y, bool training) override {
    expect_shape("the MLP's input", x, x.rows, spec_.up.weight.cols);
    expect_shape("the MLP's output", y, x.rows, x.cols);
    if (training) {
      pre_ = Buffer(spec_.compute, x.rows, hidden_);
      residual_.keep_values(x.rows);
    }
    for_each_tile(x.rows, [&](Range rows) {
      const Buffer normed(spec_.compute, rows.count, x.cols);
      const Buffer hidden(spec_.compute, rows.count, hidden_);
      const Matrix pre = training ? pre_.slice(rows) : Matrix(hidden);
      const Buffer value = residual_.value_buffer(rows);
      residual_.normalize(x, rows, normed);
      spec_.up.forward(normed, pre);
      by_rows(rows.count, [&](Range part) {
        activate(pre.slice(part), spec_.activation, spec_.dropout.from(rows.first + part.first), hidden.slice(part));
      });
      spec_.down.forward(hidden, value);
      residual_.join(x, rows, value, y);
    });
  }

  void backward(const Matrix& x, const Matrix& dy, const Matrix& dx) override {
    const Buffer d_value(spec_.compute, x.rows, x.cols);
    const Buffer d_pre(spec_.compute, x.rows, hidden_);
    const Buffer normed(spec_.compute, x.rows, x.cols);
    for_each_tile(x.rows, [&](Range rows) {
      const Buffer d_normed(Type::f32, rows.count, x.cols);
      residual_.join_backward(dy, rows, d_value.slice(rows));
      spec_.down.backward(d_value.slice(rows), d_pre.slice(rows));
      by_rows(rows.count, [&](Range part) {
        const Range whole = within(rows, part);
        activate_backward(pre_.slice(whole), spec_.activation, spec_.dropout.from(whole.first), d_pre.slice(whole));
      });
      spec_.up.backward(d_pre.slice(rows), d_normed);
      residual_.normalize_backward(x, rows, d_normed, dy, dx);
      residual_.normalize(x, rows, normed.slice(rows));
    });
    spec_.up.add_gradients(normed, d_pre);
    spec_.down.add_gradients(pre_, d_value);  // pre_ holds the activation's output by now.
    residual_.finish_backward();
  }

 private:
  MlpSpec spec_;
  int64_t hidden_;
  Residual residual_;
  Buffer pre_;  // [rows, hidden]
};

}  // namespace

std::unique_ptr<Layer> make_mlp(const MlpSpec& spec) { return std::make_unique<Mlp>(spec); }

}  // namespace vit::kernels
