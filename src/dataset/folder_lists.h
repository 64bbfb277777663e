#pragma once

#include "dataset/folder_reading.h"
#include "dataset/list_reading.h"

namespace vit {

/// What the lists inside a data set's folder say. The key is a split, or nothing for the images that have none.
struct Listed {
  std::map<std::optional<Split>, Part> labelled;
  std::map<Split, Folder> unlabelled;  ///< From lists that only say which images a split has.

  bool empty() const { return labelled.empty() && unlabelled.empty(); }
};

/// A data set's folder, as far as it is known before any list is read.
struct Survey {
  std::string root;
  std::vector<Source> other_files;
  Folder all;
  std::map<Split, Folder> split_folders;
};

/// Finds the lists that name the set's images, and reads them. Throws UsageError where they contradict each other, or
/// contradict its class folders without being plainly the labels.
Listed read_lists_in(const Survey& survey, const DataSettings& settings, const FolderReader& folders, Sources& sources);

/// Moves a labelled list's rows into `parts`, by their split column or else by split_of(file).
void deal_rows(LocatedList list, const std::function<std::optional<Split>(const Source&)>& split_of,
               std::map<std::optional<Split>, Part>& parts, const Log& log);

}  // namespace vit
