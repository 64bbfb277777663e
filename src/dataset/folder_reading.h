#pragma once

#include "base/log.h"
#include "dataset/naming.h"
#include "dataset/sample.h"
#include "vit/error.h"

namespace vit {

/// Images below one folder, sorted by path.
struct Folder {
  std::string root;
  std::vector<Source> images;

  /// The folders between the root and the file, as one path.
  std::string_view folders_of(const Source& file) const {
    return folder_of(std::string_view(file.path).substr(root.size() + 1));
  }
};

/// Nothing says what the images show.
class Unlabelled : public Error {
 public:
  using Error::Error;
};

/// Takes classes and splits from the names of folders and files.
struct FolderReader {
  LabelLevel level = LabelLevel::automatic;
  std::set<std::string> known;  ///< The labels that a model or a config expects, which settle what is ambiguous.
  Log log;

  /// Goes down through folders that hold everything, but not into a class or, with `keep_splits`, a split.
  std::string unwrapped_root(const Folder& folder, bool keep_splits) const;

  /// Empty if the top folders are not splits.
  std::map<Split, Folder> splits_of(const Folder& folder) const;

  /// Throws Unlabelled, or UsageError with the readings if there are several.
  Part read(Folder folder) const;

 private:
  bool is_lone_split(const Folder& split, const std::vector<Folder>& others) const;
  std::optional<Part> by_names(const Folder& folder) const;
  LabelLevel choose_level(const Folder& folder) const;
  Part by_folders(Folder folder, LabelLevel chosen) const;
};

}  // namespace vit
