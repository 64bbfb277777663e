// What `vit predict` prints.

#include <cmath>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "dataset/cells.h"
#include "metrics/tag_scorer.h"
#include "report/headline.h"
#include "report/printing.h"
#include "vit/render.h"

namespace vit {
namespace {

using Cells = std::vector<std::string>;

/// What a minimum confidence leaves of a prediction: its class, or its tags. Nothing if the model is unsure.
std::optional<std::vector<ClassProbability>> kept_of(const Prediction& prediction, const AnswerForm& form) {
  if (form.min_confidence > 0 && prediction.is_unfamiliar()) return std::nullopt;
  const bool has_tags = form.task == TaskKind::multilabel;
  std::vector<ClassProbability> kept = has_tags ? prediction.tags : std::vector{prediction.top.front()};
  std::erase_if(kept, [&](const ClassProbability& each) { return each.probability < form.min_confidence; });
  return has_tags || !kept.empty() ? std::optional(kept) : std::nullopt;
}

std::string joined(const std::vector<ClassProbability>& kept) {
  return fmt::format("{}",
                     fmt::join(kept | std::views::transform(&ClassProbability::label), std::string{kTagSeparator}));
}

Json task_json(const Prediction& prediction, const AnswerForm& form) {
  if (form.task == TaskKind::regression) {
    const auto& interval = prediction.interval;
    return {{"value", or_null(prediction.value)},
            {"interval", interval ? Json{interval->low, interval->high} : Json()}};
  }
  const auto kept = kept_of(prediction, form);
  const Json top = json_list(prediction.top, [](const ClassProbability& choice) {
    return Json{{"label", choice.label}, {"probability", choice.probability}};
  });
  if (form.task == TaskKind::multilabel)
    return {{"labels", kept ? json_list(*kept, &ClassProbability::label) : Json()}, {"top", top}};
  return {{"label", kept ? Json(kept->front().label) : Json()},
          {"confidence", prediction.top.front().probability},
          {"top", top}};
}

Json answer_json(const Answer& answer, const AnswerForm& form) {
  const auto& [path, prediction, heat_map] = answer;
  if (!prediction.error.empty()) return {{"path", path}, {"error", prediction.error}};
  Json json{{"path", path}};
  json.update(task_json(prediction, form));
  json["unfamiliar"] = prediction.unfamiliarity ? Json(prediction.is_unfamiliar()) : Json();
  if (prediction.unfamiliarity) json["unfamiliarity"] = *prediction.unfamiliarity;
  if (!heat_map.file.empty()) json["heat_map"] = heat_map.file;
  for (int64_t i = 0; i < std::ssize(heat_map.heat); ++i)
    json["heat"][i / heat_map.grid].push_back(std::round(heat_map.heat[i] * 1e3) / 1e3);
  return json;
}

Cells task_titles(TaskKind task) {
  switch (task) {
    case TaskKind::multiclass:
      return {"label", "confidence"};
    case TaskKind::multilabel:
      return {"labels"};
    case TaskKind::regression:
      return {"value", "low", "high"};
  }
  unreachable();
}

/// As many of the task's columns as it fills.
Cells task_cells(const Prediction& prediction, const AnswerForm& form) {
  if (!prediction.error.empty()) return {};
  if (form.task == TaskKind::regression) {
    const auto digits = [](double value) { return fmt::format("{:.10g}", value); };
    Cells cells{digits(prediction.value.value_or(0))};
    if (const auto& interval = prediction.interval)
      cells.append_range(Cells{digits(interval->low), digits(interval->high)});
    return cells;
  }
  Cells cells{text_cell(kept_of(prediction, form).transform(joined).value_or(""))};
  if (form.task == TaskKind::multiclass) cells.push_back(fmt::format("{:.6f}", prediction.top.front().probability));
  return cells;
}

std::string answer_csv(const Answer& answer, const AnswerForm& form) {
  const Prediction& prediction = answer.prediction;
  Cells cells = task_cells(prediction, form);
  cells.resize(task_titles(form.task).size());
  cells.push_back(text_cell(prediction.error));
  Cells by_class(form.class_columns.size());
  for (const ClassProbability& choice : prediction.top) {
    if (!by_class.empty()) by_class.at(choice.index) = fmt::format("{:.6f}", choice.probability);
  }
  cells.append_range(by_class);
  if (form.tells_unfamiliar)
    cells.push_back(prediction.unfamiliarity ? fmt::to_string(prediction.is_unfamiliar()) : "");
  return line("{},{}", text_cell(answer.path), fmt::join(cells, ","));
}

std::string task_text(const Prediction& prediction, const AnswerForm& form) {
  if (form.task == TaskKind::regression) {
    const auto& interval = prediction.interval;
    return fmt::format(
        "\t{}{}", number_text(prediction.value.value_or(0)),
        interval ? fmt::format("\t{} to {}", number_text(interval->low), number_text(interval->high)) : "");
  }
  const auto kept = kept_of(prediction, form);
  const auto shown = form.task == TaskKind::multilabel ? kept.value_or(prediction.tags) : prediction.top;
  if (kept && shown.empty()) return "\t(no tags)";
  std::string text = kept ? "" : "\t(unsure)";
  for (const auto& choice : shown)
    text += fmt::format("\t{}\t{}", printable(choice.label), percent(choice.probability));
  return text;
}

}  // namespace

int usual_top_k(const AnswerForm& form) {
  constexpr int kInJson = 5;
  if (!form.class_columns.empty() || form.task == TaskKind::multilabel) return std::numeric_limits<int>::max();
  return form.format == Format::json ? kInJson : 1;
}

std::string render_answer_header(const AnswerForm& form) {
  if (form.format != Format::csv) return "";
  Cells titles = task_titles(form.task);
  titles.emplace_back("error");
  titles.append_range(form.class_columns | std::views::transform(text_cell));
  if (form.tells_unfamiliar) titles.emplace_back("unfamiliar");
  return line("path,{}", fmt::join(titles, ","));
}

std::string render(const Answer& answer, const AnswerForm& form) {
  if (form.format == Format::json) return json_line(answer_json(answer, form));
  if (form.format == Format::csv) return answer_csv(answer, form);
  if (!answer.prediction.error.empty()) return "";  // That goes to the log.
  return line("{}{}{}", printable(answer.path), task_text(answer.prediction, form),
              answer.prediction.is_unfamiliar() ? "\t(unfamiliar)" : "");
}

}  // namespace vit
