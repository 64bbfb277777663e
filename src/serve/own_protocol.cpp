// What `vit predict --json` prints, for a picture's bytes or for each file of a form.

#include <fmt/ranges.h>

#include <charconv>
#include <ranges>

#include "serve/protocols.h"

namespace vit::serve {
namespace {

struct Wishes {
  AnswerForm form;
  int top_k = 0;
  bool explains = false;
};

template <class Number>
Number number_in(const std::string& name, const std::string& text, Number least, Number most) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool fits = value >= least && value <= most;
  if (error != std::errc() || end != text.data() + text.size() || !fits)
    refuse(400, "{} must be a number from {} to {}", name, least, most);
  return value;
}

Wishes wishes_of(const Request& request, const AnswerForm& usual) {
  Wishes wishes{usual, usual_top_k(usual)};
  for (const auto& [name, text] : request.query) {
    if (name == "top_k") {
      wishes.top_k = number_in(name, text, 1, 1'000'000);
    } else if (name == "min_confidence") {
      wishes.form.min_confidence = number_in(name, text, 0.0, 1.0);
    } else if (name == "explain") {
      wishes.explains = text != "0" && text != "false";
    } else {
      refuse(400, "unknown parameter `{}`; there are top_k, min_confidence and explain", name);
    }
  }
  return wishes;
}

std::string rendered(const std::string& name, const Result& result, const AnswerForm& form) {
  const auto& [grid, heat, jpeg] = result.explanation;
  const HeatMap heat_map = jpeg.empty() ? HeatMap() : HeatMap{"data:image/jpeg;base64," + to_base64(jpeg), grid, heat};
  return render(Answer{name, result.prediction, heat_map}, form);
}

}  // namespace

Reply answer_as_vit(const Service& service, const Request& request) {
  const auto [form, top_k, explains] = wishes_of(request, service.form());
  if (!request.is_form) {
    const Result result = service.results(std::array<std::string_view, 1>{request.body}, top_k, explains).at(0);
    if (!result.prediction.error.empty()) refuse(400, "cannot read the picture: {}", result.prediction.error);
    return {rendered("-", result, form)};
  }
  const std::vector<std::string_view> pictures(std::from_range, request.files | std::views::transform(&Upload::bytes));
  std::vector<std::string> answers;
  for (const Result& result : service.results(pictures, top_k, explains))
    answers.push_back(rendered(request.files[answers.size()].name, result, form));
  return {fmt::format("[{}]\n", fmt::join(answers, ","))};
}

}  // namespace vit::serve
