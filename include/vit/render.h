#pragma once

#include "vit/audit.h"
#include "vit/embedding_file.h"
#include "vit/results.h"
#include "vit/runs.h"
#include "vit/sorting.h"

// Results as the commands print them, in whole lines. Only predictions have a CSV form; the others give their text.

namespace vit {

enum class Format : uint8_t { text, json, csv };

/// What `vit predict` says of one input.
struct Answer {
  std::string path;
  Prediction prediction;
  HeatMap heat_map;
};

/// What all the answers of one command share.
struct AnswerForm {
  Format format = Format::text;
  TaskKind task = TaskKind::multiclass;
  bool tells_unfamiliar = false;
  double min_confidence = 0;  ///< Below it there is no label; nor, if it is above 0, for an unfamiliar picture.
  std::vector<std::string> class_columns;  ///< For CSV. The predictions have all of these classes.
};

/// How many classes such an answer shows unless it is asked for another number. It may be more than there are.
VIT_API int usual_top_k(const AnswerForm& form);

struct ToLabel {
  std::vector<std::string> paths;
};

struct Exported {
  std::string path;
};

VIT_API std::string render(const TrainResult& result, Format format);
VIT_API std::string render(const Evaluation& evaluation, Format format);

/// What goes before the first answer.
VIT_API std::string render_answer_header(const AnswerForm& form);
VIT_API std::string render(const Answer& answer, const AnswerForm& form);

/// `report` is the page that the audit wrote, if any.
VIT_API std::string render(const Audit& audit, const std::string& report, Format format);
VIT_API std::string render(const std::vector<RunSummary>& runs, Format format);
VIT_API std::string render(const Placement& placement, Format format);
VIT_API std::string render(const ToLabel& photos, Format format);
VIT_API std::string render(const Exported& exported, Format format);
VIT_API std::string render(const EmbeddingSummary& summary, Format format);
VIT_API std::string render(const Description& description, Format format);

}  // namespace vit
