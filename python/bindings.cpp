// The runtime as the module vit._native. vit/__init__.py gives it its Python form.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "vit/classifier.h"
#include "vit/text.h"

namespace {

namespace nb = nanobind;
using Rgb = nb::ndarray<const uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;

/// What a call reads while it does not hold the GIL. A path comes as a tuple of its bytes, which need not be UTF-8.
class Inputs {
 public:
  explicit Inputs(const nb::list& items) {
    for (const nb::handle item : items) pictures_.push_back(picture_of(item));
  }

  const std::vector<vit::Picture>& pictures() const { return pictures_; }

 private:
  vit::Picture picture_of(nb::handle item) {
    if (nb::isinstance<nb::tuple>(item)) {
      const auto path = nb::cast<nb::bytes>(item[0]);
      return std::string(path.c_str(), path.size());
    }
    if (nb::isinstance<nb::bytes>(item)) {
      const auto bytes = nb::borrow<nb::bytes>(item);
      return vit::Encoded{bytes.data(), bytes.size()};
    }
    const Rgb& rgb = arrays_.emplace_back(nb::cast<Rgb>(item));
    return vit::Pixels{rgb.data(), static_cast<int64_t>(rgb.shape(1)), static_cast<int64_t>(rgb.shape(0))};
  }

  std::vector<Rgb> arrays_;
  std::vector<vit::Picture> pictures_;
};

vit::Classifier load(const nb::bytes& model, int threads, const std::string& precision,
                     const std::map<std::string, double>& thresholds) {
  const vit::LoadOptions options{.model = {model.c_str(), model.size()},
                                 .runtime = {.precision = precision, .threads = threads, .use_cache = false},
                                 .thresholds = thresholds};
  const nb::gil_scoped_release release;
  return vit::Classifier(options);
}

std::vector<vit::Prediction> predict(const vit::Classifier& classifier, const nb::list& items, int top_k) {
  const Inputs inputs(items);
  const nb::gil_scoped_release release;
  return classifier.predict_batch(inputs.pictures(), top_k);
}

std::vector<vit::Embedding> embed(const vit::Classifier& classifier, const nb::list& items) {
  const Inputs inputs(items);
  const nb::gil_scoped_release release;
  return classifier.embed_batch(inputs.pictures());
}

std::vector<std::pair<std::string, double>> pairs_of(const std::vector<vit::ClassProbability>& choices) {
  std::vector<std::pair<std::string, double>> pairs;
  pairs.reserve(choices.size());
  for (const vit::ClassProbability& choice : choices) pairs.emplace_back(choice.label, choice.probability);
  return pairs;
}

std::optional<std::pair<double, double>> interval_of(const vit::Prediction& prediction) {
  return prediction.interval.transform([](vit::Interval ends) { return std::pair(ends.low, ends.high); });
}

}  // namespace

NB_MODULE(_native, module) {  // NOLINT: the macro's own style.
  vit::set_quiet(true);
  const nb::exception<vit::Error> error(module, "Error");
  nb::class_<vit::Prediction>(module, "Prediction")
      .def_prop_ro("error", [](const vit::Prediction& self) { return vit::printable(self.error); })
      .def_prop_ro("top", [](const vit::Prediction& self) { return pairs_of(self.top); })
      .def_prop_ro("tags", [](const vit::Prediction& self) { return pairs_of(self.tags); })
      .def_prop_ro("interval", &interval_of)
      .def_prop_ro("is_unfamiliar", &vit::Prediction::is_unfamiliar)
      .def_ro("value", &vit::Prediction::value)
      .def_ro("unfamiliarity", &vit::Prediction::unfamiliarity);
  nb::class_<vit::Embedding>(module, "Embedding")
      .def_prop_ro("error", [](const vit::Embedding& self) { return vit::printable(self.error); })
      .def_ro("features", &vit::Embedding::features);
  nb::class_<vit::Classifier>(module, "Classifier")
      .def("describe", &vit::Classifier::describe_with_machine)
      .def("predict", &predict)
      .def("embed", &embed);
  module.def("load", &load);
}
