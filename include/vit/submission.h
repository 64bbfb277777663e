#pragma once

#include "vit/classifier.h"

namespace vit {

/// A contest's sample submission, to be filled in: a CSV file with a header, whose first column names the images.
class VIT_API Submission {
 public:
  /// Throws UsageError if it cannot tell what the other columns ask of this classifier. `wants_probability` is for one
  /// column and two classes, where the sample does not show that.
  Submission(const std::string& sample, const Classifier& classifier, const ConfigOptions& config = {},
             bool wants_probability = false);

  /// Whole lines. A prediction has all the classes; an unreadable image keeps the sample's first answer.
  const std::string& header() const { return header_; }
  std::string row(const std::string& id, const Prediction& prediction) const;

  /// What goes into the columns, in words.
  const std::string& meaning() const { return meaning_; }

 private:
  TaskKind task_;
  std::string header_;
  std::string placeholder_;
  std::string meaning_;
  std::vector<int64_t> class_columns_;  // Empty if the one column takes the answer itself.
  std::vector<std::string> spellings_;
};

}  // namespace vit
