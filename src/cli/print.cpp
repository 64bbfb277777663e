#include "cli/print.h"

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace vit::cli {
namespace {

using Json = nlohmann::ordered_json;

/// A wider matrix would not fit a terminal; the commonest confusions stand in for it.
constexpr size_t kLargestMatrix = 20;
constexpr size_t kConfusionsShown = 15;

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
  std::vector<std::tuple<int64_t, size_t, size_t>> mistakes;
  for (size_t truth = 0; truth < classes; ++truth) {
    for (size_t guess = 0; guess < classes; ++guess) {
      if (truth != guess && result.confusion[truth][guess] > 0)
        mistakes.emplace_back(-result.confusion[truth][guess], truth, guess);
    }
  }
  std::ranges::sort(mistakes);
  mistakes.resize(std::min(mistakes.size(), kConfusionsShown));
  if (!mistakes.empty()) line("\nCommonest confusions (--json has the whole matrix)");
  for (const auto& [count, truth, guess] : mistakes) line("{:6}  {} taken for {}", -count, name(truth), name(guess));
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
                {"data_share", result.data_share}});
    return;
  }
  if (result.accuracy) line("Accuracy {} on {} evaluation images", percent(result.accuracy), result.eval_images);
  line("Model: {}", printable(result.checkpoint));
}

void print_evaluation(const Evaluation& result, Format format) {
  if (format == Format::json) {
    Json per_class = Json::array();
    for (const ClassScore& score : result.per_class) {
      per_class.push_back({{"label", score.label},
                           {"images", score.images},
                           {"precision", or_null(score.precision)},
                           {"recall", or_null(score.recall)}});
    }
    print_json({{"images", result.images},
                {"skipped", result.skipped},
                {"seen_in_training", result.seen_in_training},
                {"accuracy", result.accuracy},
                {"balanced_accuracy", result.balanced_accuracy},
                {"accuracy_interval", {result.accuracy_low, result.accuracy_high}},
                {"unseen_accuracy", or_null(result.unseen_accuracy)},
                {"loss", result.loss},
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

void print_prediction(const std::string& path, const Prediction& prediction, double min_confidence, Format format) {
  if (prediction.top.empty()) {
    if (format == Format::json) print_json({{"path", path}, {"error", prediction.error}});
    if (format == Format::csv) line("{},,,{}", text_cell(path), text_cell(prediction.error));
    return;
  }
  const auto& [label, confidence] = prediction.top.front();
  const bool sure = confidence >= min_confidence;
  if (format == Format::json) {
    Json top = Json::array();
    for (const auto& choice : prediction.top)
      top.push_back({{"label", choice.label}, {"probability", choice.probability}});
    print_json({{"path", path}, {"label", sure ? Json(label) : Json()}, {"confidence", confidence}, {"top", top}});
  } else if (format == Format::csv) {
    line("{},{},{:.6f},", text_cell(path), sure ? text_cell(label) : "", confidence);
  } else {
    std::string choices;
    for (const auto& choice : prediction.top)
      choices += fmt::format("\t{}\t{}", printable(choice.label), percent(choice.probability));
    line("{}{}{}", printable(path), sure ? "" : "\t(unsure)", choices);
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
