#pragma once

#include <optional>
#include <set>

#include "config/settings.h"
#include "data/likeness.h"
#include "data/source.h"

namespace vit {

struct Sample {
  Source source;
  std::string label;  ///< As the data spells it.
  std::string group;  ///< Empty for none.
  int64_t class_index = -1;
  uint64_t hash = 0;  ///< Of the file's bytes, once it has been read.
  Likeness likeness;
  size_t part = 0;     ///< Which of several parts it came from, where they are held in one list.
  uint64_t burst = 0;  ///< The hash of a photo that it was probably taken with; 0 if that is not known.
};

/// Labelled images from one place.
struct Part {
  std::string origin;
  std::vector<Sample> samples;
  bool from_list = false;
};

enum class Split : uint8_t { train, val, test };

/// What DATA names: class folders, train/ and val/, `<class>_<n>` names, a list, or an archive of any of these.
class Dataset {
 public:
  /// `known` holds the labels that a model or config expects; they settle layouts that could be read two ways.
  Dataset(const std::string& path, DataSettings settings, std::set<std::string> known);

  void expect(std::set<std::string> known) { known_ = std::move(known); }

  bool has(Split split) const { return splits_.contains(split); }
  bool has_splits() const { return !splits_.empty(); }
  Part part(Split split);
  Part everything();

  /// Nothing if the split is missing, or is a test split without labels, as competitions ship them.
  std::optional<Part> labelled_part(Split split);

 private:
  struct Folder {
    fs::path root;
    std::vector<Source> files;
  };

  void find_split_folders();
  void find_lists(const std::vector<Source>& others);
  Folder unwrapped(Folder folder, bool keep_splits) const;
  Part read(const Folder& folder);
  Part read_list(const Source& list);
  Part read_folders(const Folder& folder) const;
  Part with_groups(Part part) const;

  DataSettings settings_;
  std::set<std::string> known_;
  Sources sources_;
  Folder all_;  // A list is a Folder whose root is its one file.
  std::map<Split, Folder> splits_;
};

/// Writes `path<TAB>class name` lines, sorted by path.
void write_list(const fs::path& path, const std::vector<Sample>& samples, const std::vector<std::string>& names);

}  // namespace vit
