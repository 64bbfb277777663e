#pragma once

#include <unordered_map>

#include "base/files.h"
#include "config/settings.h"
#include "vit/labelling.h"

namespace vit {

/// How a photo came by its label.
enum class Origin : uint8_t { chosen, confirmed, given };

struct LabelRow {
  Tags label;
  Tags suggested;  ///< What the model said before it was told; empty if it said nothing.
  Origin origin = Origin::chosen;
  int64_t order = 0;
};

/// A labelling's answers, and the list file that holds them. Rows for photos that are not there are kept.
class LabelList {
 public:
  /// By real path. A change gives nothing for a row to remove.
  using Rows = std::unordered_map<std::string, LabelRow>;
  using Change = std::vector<std::pair<std::string, std::optional<LabelRow>>>;

  /// `given` are the labels that the photos came with, for those that the file has no row for.
  LabelList(const fs::path& path, Rows given, DataSettings settings);

  const Rows& rows() const { return rows_; }
  /// In the order of their answers.
  std::vector<const Rows::value_type*> ordered() const;
  int64_t next_order() { return ++last_order_; }

  /// Takes in what another program has written to the file. Returns whether there was anything.
  bool refresh();

  /// The file has the change when this returns. If it throws, nothing has changed.
  void commit(Change change);
  bool can_undo() const { return !undoing_.empty(); }
  /// Returns the paths whose rows it has changed.
  std::vector<std::string> undo();

 private:
  void read();
  std::string text() const;
  /// Returns the change that takes it back.
  Change save(Change change);

  fs::path path_;
  Rows given_;
  DataSettings settings_;
  FileVersion version_;
  Rows rows_;
  int64_t last_order_ = 0;
  std::vector<Change> undoing_;
};

/// Of `a; b`, tidied and sorted.
Tags tags_in(std::string_view text);
std::string text_of(const Tags& tags);

}  // namespace vit
