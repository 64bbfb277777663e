#include "serve/limits.h"
#include "serve/protocols.h"

namespace vit::serve {
namespace {

const char* outcome_of(const Prediction& prediction) {
  if (!prediction.error.empty()) return "unreadable";
  return prediction.is_unfamiliar() ? "unfamiliar" : "answered";
}

}  // namespace

Service::Service(Model model, double min_confidence, Workers& workers, Metrics& metrics)
    : model_(std::move(model)),
      form_{Format::json, model_->task(), model_->tells_unfamiliar(), min_confidence},
      workers_(&workers),
      metrics_(&metrics) {}

std::vector<Result> Service::results(std::span<const std::string_view> pictures, int top_k, bool explains) const {
  if (pictures.empty()) refuse(400, "the request has no picture");
  if (pictures.size() > kMostPicturesInRequest)
    refuse(413, "a request may have up to {} pictures", kMostPicturesInRequest);
  if (top_k < 1) refuse(400, "top_k must be at least 1");
  if (pictures.size() * std::min<size_t>(top_k, model_->classes().size()) > kMostProbabilities)
    refuse(413, "a reply may have up to {} probabilities; send fewer pictures at once", kMostProbabilities);
  std::vector<Result> results = workers_->run(model_, pictures, top_k, explains);
  for (const Result& result : results) metrics_->count_picture(outcome_of(result.prediction));
  return results;
}

std::vector<Prediction> Service::predictions(std::span<const std::string_view> pictures, int top_k) const {
  std::vector<Prediction> predictions;
  for (Result& result : results(pictures, top_k)) {
    const std::string& error = result.prediction.error;
    if (!error.empty()) refuse(400, "cannot read picture {}: {}", predictions.size() + 1, error);
    predictions.push_back(std::move(result.prediction));
  }
  return predictions;
}

}  // namespace vit::serve
