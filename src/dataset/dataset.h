#pragma once

#include <variant>

#include "dataset/folder_lists.h"

namespace vit {

/// What DATA names: a list, or a folder or archive with lists, split folders, class folders or `<class>_<n>` names.
/// Of the readings that it allows, one is taken only if no other is sensible; otherwise UsageError shows them.
class Dataset {
 public:
  /// `known` holds the labels that a model or config expects; they settle layouts that could be read two ways.
  Dataset(const std::string& path, DataSettings settings, std::set<std::string> known, const Log& log);

  void expect(std::set<std::string> known) { folders_.known = std::move(known); }

  bool has(Split split) const { return subsets_.contains(split); }

  // Each of these hands its images over, so a split can be had once.

  Part part(Split split);
  Part everything();

  /// The training split, or else everything.
  Part training_part();

  /// The first of these splits that has labels. Competitions ship a test split with none.
  std::optional<Part> first_labelled(std::initializer_list<Split> splits);

 private:
  /// Folders are read late, when the training images have shown which classes to expect.
  using Subset = std::variant<Folder, Part>;

  void open_list(const Source& list);
  void open_folder(Survey survey);
  void take_lists(Listed listed, const Survey& survey);
  Part read(std::optional<Split> split);

  DataSettings settings_;
  FolderReader folders_;
  Sources sources_;
  std::string root_;
  std::map<std::optional<Split>, Subset> subsets_;  // Under nothing, the images that have no split.
};

/// Writes `path<TAB>label` lines, sorted by path.
void write_list(const fs::path& path, const std::vector<Sample>& samples,
                const std::function<std::string(const Sample&)>& label_of);

/// What write_list wrote. `encoding` is that of the archives that it names.
Part read_written_list(const fs::path& path, const std::string& encoding);

}  // namespace vit
