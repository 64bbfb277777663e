// Image classification as Hugging Face's clients ask for it, and as transformers' pipeline answers.

#include <algorithm>
#include <ranges>

#include "serve/protocols.h"

namespace vit::serve {
namespace {

Json scores_of(const Prediction& prediction, const Classifier& model) {
  Json scores = Json::array();
  for (const ClassProbability& each : prediction.top)
    scores.push_back({{"label", each.label}, {"score", each.probability}});
  if (prediction.value) scores.push_back({{"label", model.classes().at(0)}, {"score", *prediction.value}});
  return scores;
}

/// Whatever the request calls it: no image format starts so.
bool is_json(std::string_view body) {
  return body.substr(std::min(body.size(), body.find_first_not_of(" \t\r\n"))).starts_with('{');
}

}  // namespace

Reply answer_as_hugging_face(const Service& service, const Request& request) {
  if (request.is_form) refuse(400, "send a form to /predict");
  int top_k = usual_top_k(service.form());
  if (!is_json(request.body)) {
    const std::array<std::string_view, 1> picture{request.body};
    return json_reply(scores_of(service.predictions(picture, top_k).at(0), service.model()));
  }
  Json asked = parse_object(request.body);
  if (const Json& wanted = asked["parameters"]["top_k"]; !wanted.is_null()) top_k = wanted.get<int>();
  const Json& inputs = asked.at("inputs");
  std::vector<std::string> files;
  for (const Json& input : inputs) files.push_back(from_base64(input.get_ref<const std::string&>()));
  Json answers = Json::array();
  for (const Prediction& prediction : service.predictions(std::vector<std::string_view>(std::from_range, files), top_k))
    answers.push_back(scores_of(prediction, service.model()));
  return json_reply(inputs.is_array() ? answers : answers[0]);
}

}  // namespace vit::serve
