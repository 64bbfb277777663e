#include "dataset/folder_reading.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "dataset/companions.h"

namespace vit {
namespace {

/// A folder with a smaller share of its images outside its subfolders merely has a few strays.
constexpr int64_t kStrayOneIn = 5;

/// How many images each path of folders holds directly. Those in the root itself are under "".
std::map<std::string_view, int64_t> images_by_path(const Folder& folder) {
  std::map<std::string_view, int64_t> counts;
  for (const Source& file : folder.images) ++counts[folder.folders_of(file)];
  return counts;
}

std::vector<Folder> subfolders_of(const Folder& folder) {
  std::vector<Folder> subfolders;
  for (const Source& file : folder.images) {
    const std::string_view top = first_name(folder.folders_of(file));
    if (top.empty()) continue;
    if (subfolders.empty() || last_name(subfolders.back().root) != top)
      subfolders.push_back({fmt::format("{}/{}", folder.root, top)});
    subfolders.back().images.push_back(file);
  }
  return subfolders;
}

std::set<std::string> names_of(const std::vector<Folder>& folders) {
  std::set<std::string> names;
  for (const Folder& folder : folders) names.emplace(last_name(folder.root));
  return names;
}

void warn_of_empty_folders(const Folder& folder, const Log& log) {
  std::set<std::string> empty;
  std::error_code error;  // An archive has no folders to list.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.root, error)) {
    if (entry.is_directory(error) && !is_ignored(entry.path().filename())) empty.insert(entry.path().filename());
  }
  for (const auto& [path, count] : images_by_path(folder)) empty.erase(std::string(first_name(path)));
  std::erase_if(empty, is_annotation_folder);
  if (!empty.empty()) log.warn("{}: ignoring folders with no images: {}", folder.root, some_of(empty));
}

std::string class_name(std::string_view name, const Source& file) {
  if (file.archive && file.archive->has_unknown_encoding() && !is_ascii(name)) {
    fail("{}: the archive does not say how its names are encoded, and they are not UTF-8; {}", file.path,
         "name the encoding, as in --set data.encoding=gbk (or shift_jis, cp437, …)");
  }
  return canonical_name(name);
}

/// Such as `part1` and `part2`, which say how the files were packed.
bool are_batches(const std::set<std::string>& names) {
  return std::ranges::all_of(names, [](const std::string& name) {
    return has_word(name, {"part", "batch", "images", "fold", "folder", "shard", "chunk"}) &&
           name.find_first_of("0123456789") != std::string::npos;
  });
}

}  // namespace

std::string FolderReader::unwrapped_root(const Folder& folder, bool keep_splits) const {
  Folder ends{folder.root, {folder.images.front(), folder.images.back()}};  // They are sorted, so these settle it.
  while (true) {
    const std::string_view top = first_name(ends.folders_of(ends.images.front()));
    const bool holds_all = !top.empty() && first_name(ends.folders_of(ends.images.back())) == top;
    if (!holds_all || known.contains(canonical_name(top)) || (keep_splits && split_named(top))) return ends.root;
    ends.root += fmt::format("/{}", top);
  }
}

std::map<Split, Folder> FolderReader::splits_of(const Folder& folder) const {
  std::vector<Folder> others = subfolders_of(folder);
  // `cars_train` is a split beside `cars_test`, but `bullet_train` is none beside `test_tube`.
  std::map<std::vector<std::string>, std::set<Split>> by_subject;
  for (const std::string& name : names_of(others)) {
    if (const auto split = split_mentioned(name)) by_subject[subject_of_split(name)].insert(*split);
  }
  std::map<Split, Folder> splits;
  std::ranges::stable_partition(others,
                                [](const Folder& each) { return split_named(last_name(each.root)).has_value(); });
  for (Folder& each : others) {
    const std::string_view name = last_name(each.root);
    const auto split = split_mentioned(name);
    const auto subject = subject_of_split(name);
    if (!split || (!subject.empty() && by_subject[subject].size() < 2)) continue;
    if (!splits.contains(*split)) {
      splits[*split] = std::exchange(each, {});
    } else if (*split == Split::train && !split_named(last_name(splits[*split].root))) {
      fail<UsageError>("{}: both {}/ and {}/ could be the training images; give one as DATA", folder.root,
                       last_name(splits[*split].root), name);
    }
  }
  std::erase_if(others, [](const Folder& each) { return each.images.empty(); });
  if (splits.size() == 1 && !is_lone_split(splits.begin()->second, others)) return {};
  if (!splits.empty() && !others.empty())
    log.warn("{}: left out the folders {}", folder.root, some_of(names_of(others)));
  return splits;
}

/// Beside `bus` and `car`, `train` is a class. It is a split if it has classes of its own, and its neighbour has none.
bool FolderReader::is_lone_split(const Folder& split, const std::vector<Folder>& others) const {
  const std::string name(last_name(split.root));
  if (known.contains(name)) return false;
  if (others.empty()) return true;
  const auto has_classes = [&](const Folder& folder) {
    try {
      return labels_in(FolderReader{}.read(folder)).size() > 1;
    } catch (const Unlabelled&) {
      return false;
    } catch (const Error&) {
      return true;
    }
  };
  if (level == LabelLevel::top || split_mentioned(name) != Split::train || !has_classes(split)) return false;
  if (others.size() == 1 && !has_classes(others[0])) return true;
  if (level != LabelLevel::automatic) return false;
  fail<UsageError>(
      "{0}: `{1}` could be a class beside {2}, or the training split. For a class, add --set data.label_level=top. For "
      "a split, give {3} as DATA, and any evaluation images with --eval-data",
      folder_of(split.root), name, some_of(names_of(others)), split.root);
}

Part FolderReader::read(Folder folder) const {
  leave_out_masks(folder.images, folder.root, log);
  folder.root = unwrapped_root(folder, false);
  if (level == LabelLevel::automatic) refuse_twin_files(folder.images, folder.root);
  const bool flat =
      std::ranges::all_of(folder.images, [&](const Source& file) { return folder.folders_of(file).empty(); });
  const std::string own_name = canonical_name(last_name(folder.root));
  if (flat && known.contains(own_name)) {
    Part part{.origin = folder.root, .labelled_by = "its name"};
    for (Source& file : folder.images) part.samples.push_back({std::move(file), own_name});
    return part;
  }
  if (!flat && level != LabelLevel::name) {
    const LabelLevel chosen = level != LabelLevel::automatic ? level : choose_level(folder);
    return by_folders(std::move(folder), chosen);
  }
  if (auto part = by_names(folder)) return std::move(*part);
  const auto odd = std::ranges::find_if(folder.images, [](const Source& file) { return !label_in_name(file.path); });
  fail<Unlabelled>(
      "{}: found no labels, or only one class: it has no class folders, no list names its images, and `{}` is not "
      "named for a class, as cat_001.jpg is. `vit label` makes a list, and `vit train --classes A,B` guesses from "
      "names",
      folder.root, last_name((odd != folder.images.end() ? *odd : folder.images[0]).path));
}

/// Nothing unless every name has a label, and those are neither all alike, as in `test_1`, nor nearly all different.
std::optional<Part> FolderReader::by_names(const Folder& folder) const {
  constexpr size_t kFewImages = 20;
  Part part{.origin = folder.root, .labelled_by = "their names"};
  for (const Source& file : folder.images) {
    const auto label = label_in_name(file.path);
    if (!label) return std::nullopt;
    part.samples.push_back({file, class_name(*label, file)});
  }
  const std::set<std::string> labels = labels_in(part);
  const bool are_ids = labels.size() > kFewImages && 10 * labels.size() > 9 * folder.images.size();
  if (!std::ranges::includes(known, labels) && (labels.size() < 2 || are_ids)) return std::nullopt;
  return part;
}

LabelLevel FolderReader::choose_level(const Folder& folder) const {
  auto counts = images_by_path(folder);
  const int64_t loose = counts[""];
  counts.erase("");
  std::map<std::string_view, int64_t> below_top;
  std::set<std::string> tops;
  std::set<std::string> leaves;
  for (const auto& [path, count] : counts) {
    below_top[first_name(path)] += count;
    tops.insert(canonical_name(first_name(path)));
  }
  size_t tops_with_images = 0;
  for (const auto& [path, count] : counts) {
    const bool is_top = first_name(path) == path;
    if (is_top && count * kStrayOneIn < below_top[path]) continue;
    tops_with_images += is_top ? 1 : 0;
    leaves.insert(canonical_name(last_name(path)));
  }
  if (std::ranges::includes(known, tops)) return LabelLevel::top;
  if (std::ranges::includes(known, leaves)) return LabelLevel::leaf;

  if (const auto images = std::ranges::find_if(tops, is_image_folder); images != tops.end() && tops.size() > 1) {
    fail<UsageError>(
        "{0}: if the set is in {1}/, give {0}/{1} as DATA; if {2} are the classes, add --set "
        "data.label_level=top",
        folder.root, *images, some_of(tops));
  }
  const bool mostly_loose = 2 * loose > std::ssize(folder.images);
  if (const auto named = mostly_loose || are_batches(tops) ? by_names(folder) : std::nullopt) {
    fail<UsageError>(
        "{}: the class could be the folder ({}) or the start of the file's name ({}). Choose with --set "
        "data.label_level=top or name",
        folder.root, some_of(tops), some_of(labels_in(*named)));
  }
  if (2 * tops_with_images >= tops.size() || leaves.size() == 1 || counts.size() == tops.size()) return LabelLevel::top;
  fail<UsageError>(
      "{}: images lie more than one folder deep, and either level could be the class. The top level gives {} classes "
      "({}); the last gives {} ({}). Choose with --set data.label_level=top or leaf",
      folder.root, tops.size(), some_of(tops), leaves.size(), some_of(leaves));
}

Part FolderReader::by_folders(Folder folder, LabelLevel chosen) const {
  warn_of_empty_folders(folder, log);
  const auto counts = images_by_path(folder);
  std::map<std::string, std::string, std::less<>> class_of_path;
  for (const auto& [path, count] : counts) {
    int64_t deeper = 0;
    for (auto inner = counts.lower_bound(std::string(path) + "/");
         inner != counts.end() && is_below(inner->first, path); ++inner)
      deeper += inner->second;
    const bool are_strays = path.empty() || (chosen == LabelLevel::leaf && count * kStrayOneIn < count + deeper);
    if (!are_strays) class_of_path.try_emplace(std::string(path));
  }
  Part part{.origin = folder.root, .labelled_by = "their folders", .has_class_folders = true};
  std::vector<std::string> strays;
  for (Source& file : folder.images) {
    const std::string_view path = folder.folders_of(file);
    const auto found = class_of_path.find(path);
    if (found == class_of_path.end()) {
      strays.push_back(file.path.substr(folder.root.size() + 1));
      continue;
    }
    if (found->second.empty())
      found->second = class_name(chosen == LabelLevel::top ? first_name(path) : last_name(path), file);
    part.samples.push_back({std::move(file), found->second});
  }
  if (!strays.empty()) log.warn("{}: ignoring images that are in no class folder: {}", folder.root, first_few(strays));
  return part;
}

}  // namespace vit
