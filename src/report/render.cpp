// The one place where results become JSON, text or CSV.

#include "vit/render.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "report/headline.h"

namespace vit {
namespace {

using Json = nlohmann::ordered_json;

/// A wider matrix would not fit a terminal; the commonest confusions stand in for it.
constexpr size_t kLargestMatrix = 20;
constexpr int64_t kRowsShown = 15;

template <class... Args>
std::string line(fmt::format_string<Args...> text, Args&&... args) {
  return fmt::format(text, std::forward<Args>(args)...) + '\n';
}

std::string json_line(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n'; }

Json or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }

std::string lines(const std::vector<std::string>& sentences) {
  return sentences.empty() ? "" : line("{}", fmt::join(sentences, "\n"));
}

/// A spreadsheet would run a cell that starts like a formula.
std::string text_cell(const std::string& text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0 && !parse_number(text);
  return csv_field(formula ? "'" + text : text);
}

std::string confusion_text(const Evaluation& result, size_t name_width) {
  const auto name = [&](size_t index) { return printable(result.per_class[index].label); };
  const size_t classes = result.per_class.size();
  std::string text;
  if (classes <= kLargestMatrix) {
    const size_t width = std::max<size_t>(3, std::to_string(result.images).size()) + 1;
    text += line("\nConfusion matrix: a row for each true class, a column for each predicted one");
    std::string header;
    for (size_t c = 0; c < classes; ++c) header += fmt::format("{:>{}}", fmt::format("#{}", c + 1), width);
    text += line("{:{}}{}", "", name_width + 4, header);
    for (size_t c = 0; c < classes; ++c)
      text += line("#{:<3}{:{}}{:>{}}", c + 1, name(c), name_width, fmt::join(result.confusion[c], ""), width);
    return text;
  }
  const auto confusions = commonest_confusions(result);
  if (!confusions.empty()) text += line("\nCommonest confusions (--json has the whole matrix)");
  for (const auto& [truth, guess, images] : confusions | std::views::take(kRowsShown))
    text += line("{:6}  {} taken for {}", images, name(truth), name(guess));
  return text;
}

/// A heading with the count, and the first few rows.
template <class Item, class Describe>
std::string findings_text(const char* title, const std::vector<Item>& items, const Describe& describe) {
  std::string text = line("\n{}: {}", title, items.empty() ? "none" : std::to_string(items.size()));
  for (const Item& item : items | std::views::take(kRowsShown)) text += line("  {}", printable(describe(item)));
  if (std::ssize(items) > kRowsShown) text += line("  and {} more, which --json lists", items.size() - kRowsShown);
  return text;
}

template <class Item, class Describe>
Json json_list(const std::vector<Item>& items, const Describe& describe) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(describe(item));
  return list;
}

Json audit_json(const Audit& audit) {
  const auto sets_where = [&](bool Duplicates::* property) {
    Json sets = Json::array();
    for (const Duplicates& set : audit.duplicates | std::views::filter(property)) sets.push_back(set.paths);
    return sets;
  };
  const auto unreadable = [](const UnreadableFile& file) { return Json{{"path", file.path}, {"error", file.error}}; };
  const auto suspect = [](const SuspectLabel& item) {
    return Json{
        {"path", item.path}, {"label", item.label}, {"suggested", item.suggested}, {"confidence", item.confidence}};
  };
  const auto tiny = [](const ClassSize& size) { return Json{{"label", size.label}, {"images", size.images}}; };
  return {{"images", audit.images},
          {"classes", audit.classes},
          {"unreadable", json_list(audit.unreadable, unreadable)},
          {"duplicates", json_list(audit.duplicates, [](const Duplicates& set) { return set.paths; })},
          {"exact_duplicates", sets_where(&Duplicates::exact)},
          {"duplicates_across_classes", sets_where(&Duplicates::across_classes)},
          {"duplicates_across_splits", sets_where(&Duplicates::across_splits)},
          {"labels_checked", audit.labels_checked},
          {"suspect_labels", json_list(audit.suspect_labels, suspect)},
          {"tiny_classes", json_list(audit.tiny_classes, tiny)}};
}

std::string plain_text(const Json& value) {
  if (!value.is_array()) return printable(value.is_string() ? value.get<std::string>() : value.dump());
  std::vector<std::string> items;
  for (const Json& item : value) items.push_back(plain_text(item));
  return first_few(items, 12);
}

/// Adds a member, whose value is text already, to an object's text.
std::string with_member(std::string object, const char* key, const std::string& value) {
  object.resize(object.rfind('}'));
  return object.append(",\"").append(key).append("\":").append(value).append("}\n");
}

/// As text, because a tree of thousands by thousands of numbers would take gigabytes.
std::string matrix_json(const Evaluation& result) {
  std::string text = "[";
  auto cell = result.cells.begin();
  for (size_t truth = 0; truth < result.per_class.size(); ++truth) {
    std::vector<int64_t> row(result.per_class.size());
    for (; cell != result.cells.end() && cell->truth == truth; ++cell) row[cell->guess] = cell->images;
    text += fmt::format("{}[{}]", truth > 0 ? "," : "", fmt::join(row, ","));
  }
  text += ']';
  return text;
}

std::string evaluation_json(const Evaluation& result) {
  const Json per_class = json_list(result.per_class, [](const ClassScore& score) {
    return Json{{"label", score.label},
                {"images", score.images},
                {"precision", or_null(score.precision)},
                {"recall", or_null(score.recall)}};
  });
  const Json thresholds = json_list(result.thresholds, [](const Threshold& row) {
    return Json{{"min_confidence", row.min_confidence}, {"images", row.images}, {"accuracy", or_null(row.accuracy)}};
  });
  const Json figures{{"images", result.images},
                     {"skipped", result.skipped},
                     {"seen_in_training", result.seen_in_training},
                     {"accuracy", result.accuracy},
                     {"balanced_accuracy", result.balanced_accuracy},
                     {"accuracy_interval", {result.accuracy_low, result.accuracy_high}},
                     {"balanced_accuracy_interval", {result.balanced_low, result.balanced_high}},
                     {"unseen_accuracy", or_null(result.unseen_accuracy)},
                     {"baseline_accuracy", result.baseline_accuracy},
                     {"loss", result.loss},
                     {"calibration_error", result.calibration_error},
                     {"thresholds", thresholds},
                     {"per_class", per_class}};
  return with_member(json_line(figures), "confusion", matrix_json(result));
}

bool is_sure(const Answer& answer) { return answer.prediction.top.front().probability >= answer.min_confidence; }

Json answer_json(const Answer& answer) {
  const auto& [path, prediction, heat_map, min_confidence, columns] = answer;
  if (prediction.top.empty()) return {{"path", path}, {"error", prediction.error}};
  const Json top = json_list(prediction.top, [](const ClassProbability& choice) {
    return Json{{"label", choice.label}, {"probability", choice.probability}};
  });
  Json json{{"path", path},
            {"label", is_sure(answer) ? Json(prediction.top.front().label) : Json()},
            {"confidence", prediction.top.front().probability},
            {"top", top}};
  if (!heat_map.file.empty()) json["heat_map"] = heat_map.file;
  for (int64_t i = 0; i < std::ssize(heat_map.heat); ++i)
    json["heat"][i / heat_map.grid].push_back(std::round(heat_map.heat[i] * 1e3) / 1e3);
  return json;
}

std::string answer_csv(const Answer& answer) {
  const auto& top = answer.prediction.top;
  std::vector<std::string> cells(answer.class_columns);
  for (const ClassProbability& choice : top) {
    if (!cells.empty()) cells.at(choice.index) = fmt::format("{:.6f}", choice.probability);
  }
  const std::string rest = fmt::format("{}{}", cells.empty() ? "" : ",", fmt::join(cells, ","));
  if (top.empty()) return line("{},,,{}{}", text_cell(answer.path), text_cell(answer.prediction.error), rest);
  return line("{},{},{:.6f},{}", text_cell(answer.path), is_sure(answer) ? text_cell(top[0].label) : "",
              top[0].probability, rest);
}

}  // namespace

std::string render(const TrainResult& result, Format format) {
  if (format != Format::json) return lines(headline_lines(result)) + line("Model: {}", printable(result.checkpoint));
  const Evaluation* headline = headline_of(result);
  const Json figures{
      {"checkpoint", result.checkpoint},
      {"report", result.report},
      {"task", result.task},
      {"classes", result.classes},
      {"train_images", result.train_images},
      {"eval_images", result.eval_images},
      {"skipped", result.skipped},
      {"steps", result.steps},
      {"accuracy", or_null(result.accuracy)},
      {"accuracy_interval", headline != nullptr ? Json{headline->accuracy_low, headline->accuracy_high} : Json()},
      {"balanced_accuracy", headline != nullptr ? Json(headline->balanced_accuracy) : Json()},
      {"classes_scored", result.classes_scored},
      {"cross_validated_accuracy", or_null(result.cross_validated_accuracy)},
      {"images_per_second", result.images_per_second},
      {"data_share", result.data_share},
      {"report_seconds", result.report_seconds}};
  const std::string metrics = result.evaluation ? evaluation_json(*result.evaluation) : "null";
  return with_member(json_line(figures), "metrics", std::string(trim(metrics)));
}

std::string render(const Evaluation& evaluation, Format format) {
  if (format == Format::json) return evaluation_json(evaluation);
  std::string text = lines(headline_lines(evaluation, fmt::format("on {} images", evaluation.images)));
  if (evaluation.skipped > 0) text += line("Skipped {} that could not be read", evaluation.skipped);
  if (evaluation.seen_in_training == evaluation.images) {
    text += line("The model was trained on all of them");
  } else if (evaluation.seen_in_training > 0) {
    text += line("The model was trained on {} of them; on the other {}, accuracy is {}", evaluation.seen_in_training,
                 evaluation.images - evaluation.seen_in_training, percent(evaluation.unseen_accuracy));
  }
  size_t width = 5;
  for (const ClassScore& score : evaluation.per_class) width = std::clamp<size_t>(score.label.size(), width, 40);
  text += line("\n{:{}}  images  precision  recall", "class", width);
  for (const ClassScore& score : evaluation.per_class) {
    if (score.images == 0 && !score.precision) continue;
    text += line("{:{}}  {:6}  {:>9}  {:>6}", printable(score.label), width, score.images, percent(score.precision),
                 percent(score.recall));
  }
  return text + confusion_text(evaluation, width);
}

std::string render_answer_header(Format format, const std::vector<std::string>& class_columns) {
  std::string header = "path,label,confidence,error";
  for (const std::string& name : class_columns) header += "," + text_cell(name);
  return format == Format::csv ? header + '\n' : "";
}

std::string render(const Answer& answer, Format format) {
  if (format == Format::json) return json_line(answer_json(answer));
  if (format == Format::csv) return answer_csv(answer);
  if (answer.prediction.top.empty()) return "";  // The error goes to the log.
  std::string choices;
  for (const auto& choice : answer.prediction.top)
    choices += fmt::format("\t{}\t{}", printable(choice.label), percent(choice.probability));
  return line("{}{}{}", printable(answer.path), is_sure(answer) ? "" : "\t(unsure)", choices);
}

std::string render(const Audit& audit, const std::string& report, Format format) {
  if (format == Format::json) return json_line(audit_json(audit));
  std::string text = line("{} images in {} classes", audit.images, audit.classes);
  text += findings_text("Unreadable files", audit.unreadable,
                        [](const UnreadableFile& file) { return file.path + ": " + file.error; });
  text += findings_text("Sets of duplicates", audit.duplicates,
                        [](const Duplicates& set) { return describe(set) + ": " + first_few(set.paths, 3); });
  if (audit.labels_checked) {
    text += findings_text("Suspect labels", audit.suspect_labels, [](const SuspectLabel& item) {
      return fmt::format("{}: {}, but {} {} ({})", item.path, item.label,
                         item.confidence > 0.5 ? "looks like" : "could be", item.suggested, percent(item.confidence));
    });
  }
  text += findings_text("Tiny classes", audit.tiny_classes, [](const ClassSize& size) {
    return fmt::format("{}: {} to train on", size.label, size.images);
  });
  return text + line("\n{}", report.empty() ? "--report audit.html shows the pictures"
                                            : "The pictures are in " + printable(report));
}

std::string render(const Exported& exported, Format format) {
  return format == Format::json ? json_line({{"export", exported.path}}) : line("Wrote {}", printable(exported.path));
}

std::string render(const EmbeddingSummary& summary, Format format) {
  if (format == Format::json) {
    return json_line({{"features", summary.features_file},
                      {"paths", summary.paths_file},
                      {"images", summary.images},
                      {"dimensions", summary.dimensions},
                      {"skipped", summary.skipped}});
  }
  return line("Wrote {} x {} features to {}, and their paths to {}", summary.images, summary.dimensions,
              printable(summary.features_file), printable(summary.paths_file));
}

std::string render(const Description& description, Format format) {
  Json fields;
  for (const auto& [name, value] : description) fields[name] = Json::parse(value);
  if (format == Format::json) return json_line(fields);
  std::string text;
  for (const auto& field : fields.items()) {
    if (!field.value().is_object()) {
      text += line("{:23} {}", field.key(), plain_text(field.value()));
      continue;
    }
    text += line("{}", field.key());
    for (const auto& inner : field.value().items()) text += line("  {:22}{}", inner.key(), plain_text(inner.value()));
  }
  return text;
}

}  // namespace vit
