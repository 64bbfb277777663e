#pragma once

#include <optional>
#include <set>

#include "base/log.h"
#include "config/settings.h"
#include "dataset/sample.h"

namespace vit {

enum class Split : uint8_t { train, val, test };

/// What DATA names: class folders, train/ and val/, `<class>_<n>` names, a list, or an archive of any of these.
class Dataset {
 public:
  /// `known` holds the labels that a model or config expects; they settle layouts that could be read two ways.
  Dataset(const std::string& path, DataSettings settings, std::set<std::string> known, Log log);

  void expect(std::set<std::string> known) { known_ = std::move(known); }

  bool has(Split split) const { return splits_.contains(split); }
  bool has_splits() const { return !splits_.empty(); }
  Part part(Split split);
  Part everything();

  /// The first of these splits that the data has; with none of them, everything.
  Part first_of(std::initializer_list<Split> splits);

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
  Log log_;
  Sources sources_;
  Folder all_;  // A list is a Folder whose root is its one file.
  std::map<Split, Folder> splits_;
};

/// Writes `path<TAB>label` lines, sorted by path.
void write_list(const fs::path& path, const std::vector<Sample>& samples,
                const std::function<std::string(const Sample&)>& label_of);

}  // namespace vit
