// The Open Inference Protocol over REST, as KServe and Triton speak it, with Triton's extension for binary tensors:
// those follow the JSON, in little-endian order, and each string comes after its length in four bytes.

#include <fmt/ranges.h>

#include <charconv>
#include <ranges>

#include "serve/limits.h"
#include "serve/protocols.h"

namespace vit::serve {
namespace {

constexpr auto kJsonLength = "Inference-Header-Content-Length";

struct Output {
  const char* name;
  std::string datatype;
  std::optional<int64_t> width;  ///< Nothing if there is one value for each picture.
  /// From a picture's answer in vit's own JSON, or from its prediction.
  std::function<Json(const Json& answer, const Prediction&)> values;

  Json description(int64_t pictures) const {
    return {{"name", name}, {"datatype", datatype}, {"shape", width ? Json{pictures, *width} : Json{pictures}}};
  }
};

Json probabilities_in(const Prediction& prediction) {
  std::vector<double> probabilities(prediction.top.size());
  for (const ClassProbability& each : prediction.top) probabilities.at(each.index) = each.probability;
  return probabilities;
}

/// Several are joined as in a list file, and none is empty.
Json labels_in(const Json& labels) {
  std::vector<std::string> all;
  for (const Json& label : labels) all.push_back(label);
  return fmt::to_string(fmt::join(all, ";"));
}

std::vector<Output> outputs_of(const Classifier& model) {
  const auto field = [](const char* key) {
    return [key](const Json& answer, const Prediction&) { return answer[key]; };
  };
  const auto labels = [](const char* key) {
    return Output{key, "BYTES", {}, [key](const Json& answer, const Prediction&) { return labels_in(answer[key]); }};
  };
  const Output probabilities{"probabilities", "FP32", std::ssize(model.classes()),
                             [](const Json&, const Prediction& prediction) { return probabilities_in(prediction); }};
  const auto interval = [](const Json& answer, const Prediction&) {
    return answer["interval"].is_null() ? Json{NAN, NAN} : answer["interval"];
  };
  std::vector<Output> outputs;
  switch (model.task()) {
    case TaskKind::multiclass:
      outputs = {labels("label"), {"confidence", "FP32", {}, field("confidence")}, probabilities};
      break;
    case TaskKind::multilabel:
      outputs = {labels("labels"), probabilities};
      break;
    case TaskKind::regression:
      outputs = {{"value", "FP64", {}, field("value")}, {"interval", "FP64", 2, interval}};
      break;
  }
  if (model.tells_unfamiliar()) outputs.push_back({"unfamiliar", "BOOL", {}, field("unfamiliar")});
  return outputs;
}

Json metadata_of(const Classifier& model, const std::string& name) {
  Json outputs;
  for (const Output& output : outputs_of(model)) outputs.push_back(output.description(-1));
  const Json input{{"name", "image"}, {"datatype", "BYTES"}, {"shape", {-1}}};
  return {{"name", name},       {"versions", {"1"}},
          {"platform", "vit"},  {"inputs", Json::array({input})},
          {"outputs", outputs}, {"parameters", {{"classes", model.classes()}}}};
}

std::vector<std::string> files_in_binary(std::string_view rest) {
  std::vector<std::string> files;
  while (!rest.empty() && files.size() <= kMostPicturesInRequest) {
    uint32_t length = 0;
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&length), sizeof(length)));
    if (length > rest.size()) refuse(400, "the binary data is cut off");
    files.emplace_back(rest.substr(0, length));
    rest.remove_prefix(length);
  }
  return files;
}

/// `data` may be nested as its shape is.
void add_files_in(const Json& data, std::vector<std::string>& files) {
  if (!data.is_array()) {
    files.push_back(from_base64(data.get_ref<const std::string&>()));
    return;
  }
  for (const Json& part : data) add_files_in(part, files);
}

std::vector<std::string> files_of(const Json& inputs, std::string_view binary) {
  if (inputs.size() != 1 || inputs.at(0).at("datatype") != "BYTES")
    refuse(400, "the model takes one input of datatype BYTES, with an image file in each element");
  if (!inputs[0].contains("data")) return files_in_binary(binary);
  std::vector<std::string> files;
  add_files_in(inputs[0]["data"], files);
  return files;
}

template <class Number>
std::string bytes_of(Number value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string binary_of(const Json& value, const std::string& datatype) {
  if (datatype == "BOOL") return bytes_of(value.get<bool>());
  if (datatype == "FP32") return bytes_of(value.get<float>());
  if (datatype == "FP64") return bytes_of(value.get<double>());
  const auto& text = value.get_ref<const std::string&>();
  return bytes_of(static_cast<uint32_t>(text.size())) + text;
}

/// Each with whether it is wanted in binary.
std::vector<std::pair<Output, bool>> wanted_outputs(const Json& asked, const std::vector<Output>& all) {
  const bool in_binary = asked.value("/parameters/binary_data_output"_json_pointer, false);
  std::vector<std::pair<Output, bool>> wanted;
  for (const Json& each : asked.value("outputs", Json())) {
    const std::string name = each.at("name");
    const auto found = std::ranges::find(all, name, &Output::name);
    if (found == all.end() || wanted.size() == all.size())
      refuse(400, "the outputs are {}", fmt::join(all | std::views::transform(&Output::name), ", "));
    wanted.emplace_back(*found, each.value("/parameters/binary_data"_json_pointer, in_binary));
  }
  if (wanted.empty()) {
    for (const Output& output : all) wanted.emplace_back(output, in_binary);
  }
  return wanted;
}

size_t json_length(const Request& request) {
  const std::string stated = request.header(kJsonLength);
  size_t length = request.body.size();
  std::from_chars(stated.data(), stated.data() + stated.size(), length);
  return std::min(length, request.body.size());
}

Reply infer(const Service& service, const Request& request, const std::string& name) {
  const std::string_view body = request.body;
  const Json asked = parse_object(body.substr(0, json_length(request)));
  const auto wanted = wanted_outputs(asked, outputs_of(service.model()));
  const std::vector<std::string> files = files_of(asked.at("inputs"), body.substr(json_length(request)));
  const std::vector<Prediction> predictions =
      service.predictions(std::vector<std::string_view>(std::from_range, files), std::numeric_limits<int>::max());
  std::vector<Json> answers;
  for (Prediction brief : predictions) {
    brief.top.resize(std::min<size_t>(brief.top.size(), 1));
    answers.push_back(Json::parse(render(Answer{"", brief}, service.form())));
  }

  Json head{{"model_name", name}, {"model_version", "1"}};
  if (asked.contains("id")) head["id"] = asked["id"];
  std::string binary;
  for (const auto& [output, in_binary] : wanted) {
    Json tensor = output.description(std::ssize(answers));
    const size_t start = binary.size();
    for (const auto& [answer, prediction] : std::views::zip(answers, predictions)) {
      for (const Json& value : output.values(answer, prediction)) {
        if (in_binary) binary += binary_of(value, output.datatype);
        if (!in_binary) tensor["data"].push_back(value);
      }
    }
    if (in_binary) tensor["parameters"]["binary_data_size"] = binary.size() - start;
    head["outputs"].push_back(std::move(tensor));
  }
  Reply reply = json_reply(head);
  if (binary.empty()) return reply;
  return {reply.body + binary, "application/octet-stream", {{kJsonLength, std::to_string(reply.body.size())}}};
}

}  // namespace

Reply answer_open_inference(const Service& service, const Request& request) {
  auto steps =
      request.path | std::views::split('/') | std::views::drop(2) | std::ranges::to<std::vector<std::string>>();
  std::erase(steps, "");
  if (steps.empty() && !request.is_post)
    return json_reply({{"name", "vit"}, {"version", VIT_VERSION}, {"extensions", {"binary_tensor_data"}}});
  if (steps.size() >= 2 && steps[0] == "models") {
    // There is one model, which answers to any name and version.
    const std::string& name = steps[1];
    const size_t action_at = steps.size() >= 4 && steps[2] == "versions" ? 4 : 2;
    const std::string action = fmt::to_string(fmt::join(steps | std::views::drop(action_at), "/"));
    if (request.is_post && action == "infer") return infer(service, request, name);
    if (!request.is_post && action == "ready") return json_reply({{"name", name}, {"ready", true}});
    if (!request.is_post && action.empty()) return json_reply(metadata_of(service.model(), name));
  }
  refuse(404, "the protocol has no such request; to predict, POST to /v2/models/NAME/infer");
}

}  // namespace vit::serve
