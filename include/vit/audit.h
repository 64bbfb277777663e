#pragma once

#include "vit/error.h"
#include "vit/options.h"
#include "vit/results.h"

namespace vit {

struct AuditOptions {
  /// `data.path`, and perhaps `data.eval_path`. With no file, `default.yaml`, whose backbone checks the labels.
  ConfigOptions config;
  RuntimeOptions runtime;
  std::string report;  ///< A page to write; empty for none.
  ProgressCallback on_progress;
  LogCallback on_log;
};

struct UnreadableFile {
  std::string path;
  std::string error;
};

/// Files that show the same picture.
struct Duplicates {
  std::vector<std::string> paths;
  bool exact = false;  ///< The same bytes in all.
  bool across_classes = false;
  bool across_splits = false;
};

struct SuspectLabel {
  std::string path;
  std::string label;
  std::string suggested;
  double confidence = 0;  ///< In the suggestion.
};

struct ClassSize {
  std::string label;
  int64_t images = 0;
};

struct Audit {
  int64_t images = 0;  ///< Those that could be read.
  int64_t classes = 0;
  std::vector<UnreadableFile> unreadable;
  std::vector<Duplicates> duplicates;        ///< Those across classes or splits first.
  bool labels_checked = false;               ///< Not without a pretrained model, or with too few images.
  std::vector<SuspectLabel> suspect_labels;  ///< Most suspect first.
  std::vector<ClassSize> tiny_classes;
  TaskKind task = TaskKind::multiclass;
};

/// Looks for what is wrong with labelled images, and changes none of them.
VIT_API Audit audit(const AuditOptions& options);

/// Such as "near duplicates, in different classes".
VIT_API std::string describe(const Duplicates& duplicates);

}  // namespace vit
