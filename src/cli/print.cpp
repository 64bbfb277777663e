#include "cli/print.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>
#include <ranges>

#include "base/error.h"
#include "base/text.h"

namespace vit::cli {
namespace {

using Json = nlohmann::ordered_json;

/// A wider matrix would not fit a terminal; the commonest confusions stand in for it.
constexpr size_t kLargestMatrix = 20;
constexpr int64_t kRowsShown = 15;

template <class... Args>
void line(fmt::format_string<Args...> text, Args&&... args) {
  std::cout << fmt::format(text, std::forward<Args>(args)...) << '\n';
}

void print_json(const Json& value) { line("{}", value.dump(-1, ' ', false, Json::error_handler_t::replace)); }

Json or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }

std::string percent(std::optional<double> share) { return share ? fmt::format("{:.1f}%", 100 * *share) : "-"; }

/// A spreadsheet would run a cell that starts like a formula.
std::string text_cell(const std::string& text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0 && !parse_number(text);
  return csv_field(formula ? "'" + text : text);
}

void print_confusion(const Evaluation& result, size_t name_width) {
  const auto name = [&](size_t index) { return printable(result.per_class[index].label); };
  const size_t classes = result.confusion.size();
  if (classes <= kLargestMatrix) {
    const size_t width = std::max<size_t>(3, std::to_string(result.images).size()) + 1;
    line("\nConfusion matrix: a row for each true class, a column for each predicted one");
    std::string header;
    for (size_t c = 0; c < classes; ++c) header += fmt::format("{:>{}}", fmt::format("#{}", c + 1), width);
    line("{:{}}{}", "", name_width + 4, header);
    for (size_t c = 0; c < classes; ++c)
      line("#{:<3}{:{}}{:>{}}", c + 1, name(c), name_width, fmt::join(result.confusion[c], ""), width);
    return;
  }
  const auto confusions = commonest_confusions(result);
  if (!confusions.empty()) line("\nCommonest confusions (--json has the whole matrix)");
  for (const auto& [truth, guess, images] : confusions | std::views::take(kRowsShown))
    line("{:6}  {} taken for {}", images, name(truth), name(guess));
}

/// A heading with the count, and the first few rows.
template <class Item, class Describe>
void print_findings(const char* title, const std::vector<Item>& items, const Describe& describe) {
  line("\n{}: {}", title, items.empty() ? "none" : std::to_string(items.size()));
  for (const Item& item : items | std::views::take(kRowsShown)) line("  {}", printable(describe(item)));
  if (std::ssize(items) > kRowsShown) line("  and {} more, which --json lists", items.size() - kRowsShown);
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

}  // namespace

void print_training(const TrainResult& result, Format format) {
  if (format == Format::json) {
    print_json({{"checkpoint", result.checkpoint},
                {"classes", result.classes},
                {"train_images", result.train_images},
                {"eval_images", result.eval_images},
                {"skipped", result.skipped},
                {"steps", result.steps},
                {"accuracy", or_null(result.accuracy)},
                {"images_per_second", result.images_per_second},
                {"data_share", result.data_share},
                {"report_seconds", result.report_seconds}});
    return;
  }
  if (result.accuracy) line("Accuracy {} on {} evaluation images", percent(result.accuracy), result.eval_images);
  line("Model: {}", printable(result.checkpoint));
}

void print_evaluation(const Evaluation& result, Format format) {
  if (format == Format::json) {
    const Json per_class = json_list(result.per_class, [](const ClassScore& score) {
      return Json{{"label", score.label},
                  {"images", score.images},
                  {"precision", or_null(score.precision)},
                  {"recall", or_null(score.recall)}};
    });
    const Json thresholds = json_list(result.thresholds, [](const Threshold& row) {
      return Json{{"min_confidence", row.min_confidence}, {"images", row.images}, {"accuracy", or_null(row.accuracy)}};
    });
    print_json({{"images", result.images},
                {"skipped", result.skipped},
                {"seen_in_training", result.seen_in_training},
                {"accuracy", result.accuracy},
                {"balanced_accuracy", result.balanced_accuracy},
                {"accuracy_interval", {result.accuracy_low, result.accuracy_high}},
                {"unseen_accuracy", or_null(result.unseen_accuracy)},
                {"baseline_accuracy", result.baseline_accuracy},
                {"loss", result.loss},
                {"calibration_error", result.calibration_error},
                {"thresholds", thresholds},
                {"per_class", per_class},
                {"confusion", result.confusion}});
    return;
  }
  line("Accuracy {} on {} images (95% interval {} to {}); balanced accuracy {}", percent(result.accuracy),
       result.images, percent(result.accuracy_low), percent(result.accuracy_high), percent(result.balanced_accuracy));
  if (result.skipped > 0) line("Skipped {} that could not be read", result.skipped);
  if (result.seen_in_training == result.images) {
    line("The model was trained on all of them");
  } else if (result.seen_in_training > 0) {
    line("The model was trained on {} of them; on the other {}, accuracy is {}", result.seen_in_training,
         result.images - result.seen_in_training, percent(result.unseen_accuracy));
  }
  size_t width = 5;
  for (const ClassScore& score : result.per_class) width = std::clamp<size_t>(score.label.size(), width, 40);
  line("\n{:{}}  images  precision  recall", "class", width);
  for (const ClassScore& score : result.per_class) {
    if (score.images == 0 && !score.precision) continue;
    line("{:{}}  {:6}  {:>9}  {:>6}", printable(score.label), width, score.images, percent(score.precision),
         percent(score.recall));
  }
  print_confusion(result, width);
}

void print_prediction_header(Format format) {
  if (format == Format::csv) line("path,label,confidence,error");
}

void print_prediction(const std::string& path, const Prediction& prediction, const HeatMap& heat_map,
                      double min_confidence, Format format) {
  if (prediction.top.empty()) {
    if (format == Format::json) print_json({{"path", path}, {"error", prediction.error}});
    if (format == Format::csv) line("{},,,{}", text_cell(path), text_cell(prediction.error));
    return;
  }
  const auto& [label, confidence, index] = prediction.top.front();
  const bool sure = confidence >= min_confidence;
  if (format == Format::json) {
    const Json top = json_list(prediction.top, [](const ClassProbability& choice) {
      return Json{{"label", choice.label}, {"probability", choice.probability}};
    });
    Json answer{{"path", path}, {"label", sure ? Json(label) : Json()}, {"confidence", confidence}, {"top", top}};
    if (!heat_map.file.empty()) answer["heat_map"] = heat_map.file;
    for (int64_t i = 0; i < std::ssize(heat_map.heat); ++i)
      answer["heat"][i / heat_map.grid].push_back(std::round(heat_map.heat[i] * 1e3) / 1e3);
    print_json(answer);
  } else if (format == Format::csv) {
    line("{},{},{:.6f},", text_cell(path), sure ? text_cell(label) : "", confidence);
  } else {
    std::string choices;
    for (const auto& choice : prediction.top)
      choices += fmt::format("\t{}\t{}", printable(choice.label), percent(choice.probability));
    line("{}{}{}", printable(path), sure ? "" : "\t(unsure)", choices);
  }
}

void print_audit(const Audit& audit, const std::string& report, Format format) {
  if (format == Format::json) {
    print_json(audit_json(audit));
    return;
  }
  line("{} images in {} classes", audit.images, audit.classes);
  print_findings("Unreadable files", audit.unreadable,
                 [](const UnreadableFile& file) { return file.path + ": " + file.error; });
  print_findings("Sets of duplicates", audit.duplicates,
                 [](const Duplicates& set) { return describe(set) + ": " + first_few(set.paths, 3); });
  if (audit.labels_checked) {
    print_findings("Suspect labels", audit.suspect_labels, [](const SuspectLabel& item) {
      return fmt::format("{}: {}, but looks like {} ({})", item.path, item.label, item.suggested,
                         percent(item.confidence));
    });
  }
  print_findings("Tiny classes", audit.tiny_classes,
                 [](const ClassSize& size) { return fmt::format("{}: {} to train on", size.label, size.images); });
  line("\n{}", report.empty() ? "--report audit.html shows the pictures" : "The pictures are in " + printable(report));
}

void print_export(const std::string& path, Format format) {
  if (format == Format::json) {
    print_json({{"export", path}});
  } else {
    line("Wrote {}", printable(path));
  }
}

void print_embedding(const std::string& features, const std::string& paths, int64_t images, int64_t width,
                     int64_t skipped, Format format) {
  if (format == Format::json) {
    print_json(
        {{"features", features}, {"paths", paths}, {"images", images}, {"dimensions", width}, {"skipped", skipped}});
  } else {
    line("Wrote {} x {} features to {}, and their paths to {}", images, width, printable(features), printable(paths));
  }
}

void print_description(const Description& description, Format format) {
  Json fields;
  for (const auto& [name, value] : description) fields[name] = Json::parse(value);
  if (format == Format::json) {
    print_json(fields);
    return;
  }
  for (const auto& field : fields.items()) {
    if (!field.value().is_object()) {
      line("{:24}{}", field.key(), plain_text(field.value()));
      continue;
    }
    line("{}", field.key());
    for (const auto& inner : field.value().items()) line("  {:22}{}", inner.key(), plain_text(inner.value()));
  }
}

void flush_output() {
  if (!std::cout.flush()) fail("cannot write to standard output");
}

}  // namespace vit::cli
