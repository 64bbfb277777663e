// What `vit runs` prints.

#include <filesystem>

#include "metrics/scores.h"
#include "report/headline.h"
#include "report/printing.h"
#include "vit/render.h"
#include "vit/text.h"

namespace vit {
namespace {

using Row = std::array<std::string, 8>;

Json run_json(const RunSummary& run) {
  Json json{{"run", run.folder},
            {"data", run.data},
            {"recipe", run.recipe},
            {"finished", run.finished},
            {"latest", run.is_latest}};
  if (!run.finished) return json;
  const bool is_scored = !run.score_name.empty();
  json.update({{"train_images", run.train_images},
               {"score_name", is_scored ? Json(run.score_name) : Json()},
               {"score", is_scored ? Json(run.score) : Json()},
               {"train_seconds", or_null(run.train_seconds)},
               {"predict_seconds", or_null(run.predict_seconds)},
               {"model_bytes", run.model_bytes}});
  return json;
}

std::string score_text(const RunSummary& run) {
  if (run.score_name.empty()) return "-";
  if (run.score_name == "mae") return "mean error " + number_text(run.score);
  if (run.score_name == "mean_average_precision") return percent(run.score) + " mAP";
  return percent(run.score) + (run.score_name == "accuracy" ? "" : " balanced");
}

Row row_of(const RunSummary& run) {
  Row row{printable(run.folder) + (run.is_latest ? " (latest)" : ""),
          printable(std::filesystem::path(run.data).filename().string()), "-", printable(run.recipe), "not finished"};
  if (!run.finished) return row;
  row[2] = std::to_string(run.train_images);
  row[4] = score_text(run);
  row[5] = run.train_seconds.transform(format_duration).value_or("-");
  row[6] = run.predict_seconds.transform(milliseconds).value_or("-");
  row[7] = fmt::format("{:.1f} MB", static_cast<double>(run.model_bytes) / 1e6);
  return row;
}

}  // namespace

std::string render(const std::vector<RunSummary>& runs, Format format) {
  std::string text;
  if (format == Format::json) {
    for (const RunSummary& run : runs) text += json_line(run_json(run));
    return text;
  }
  if (runs.empty()) return line("There are no runs here yet; `vit train PHOTOS` makes one");
  std::vector<Row> rows{{"run", "data", "images", "recipe", "score", "training", "predicting", "size"}};
  for (const RunSummary& run : runs) rows.push_back(row_of(run));
  std::array<size_t, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), row.at(i).size());
  }
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) text += fmt::format("{:{}}  ", row.at(i), widths.at(i));
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace vit
