#pragma once

#include "serve/exchange.h"
#include "serve/metrics.h"
#include "serve/workers.h"
#include "vit/render.h"

namespace vit::serve {

/// One request's use of one model.
class Service {
 public:
  /// The references must outlive it.
  Service(Model model, double min_confidence, Workers& workers, Metrics& metrics);

  const Classifier& model() const { return *model_; }
  /// For JSON, with the server's minimum confidence.
  const AnswerForm& form() const { return form_; }

  /// A picture that cannot be read has the cause in its prediction.
  std::vector<Result> results(std::span<const std::string_view> pictures, int top_k, bool explains = false) const;
  /// Refuses the request if any picture cannot be read.
  std::vector<Prediction> predictions(std::span<const std::string_view> pictures, int top_k) const;

 private:
  Model model_;
  AnswerForm form_;
  Workers* workers_;
  Metrics* metrics_;
};

/// POST /predict
Reply answer_as_vit(const Service& service, const Request& request);

/// POST /
Reply answer_as_hugging_face(const Service& service, const Request& request);

/// All below /v2.
Reply answer_open_inference(const Service& service, const Request& request);

}  // namespace vit::serve
