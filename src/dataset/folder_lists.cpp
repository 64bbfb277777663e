#include "dataset/folder_lists.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "dataset/class_name_file.h"

namespace vit {
namespace {

/// A folder with more text files has one for each image, such as captions or boxes.
constexpr int64_t kMostListsInAFolder = 40;
/// Among more rows than this, labels repeat; captions and row numbers do not.
constexpr size_t kFewRows = 8;

using LabelsByPath = std::unordered_map<std::string_view, std::string_view>;

std::optional<Split> split_of_list(const std::string& path) { return split_mentioned(stem_of(path)); }

bool is_called_labels(const std::string& path) {
  return has_word(stem_of(path), {"label", "labels", "classes", "annotations", "truth", "groundtruth", "gt"});
}

bool holds_images(std::string_view folder, const Folder& all) {
  const auto next = std::ranges::lower_bound(all.images, std::string(folder) + "/", {}, &Source::path);
  return next != all.images.end() && is_below(next->path, folder);
}

/// Lists lie above the classes or in a folder of their own. Inside a class, only the usual names count.
std::vector<Source> candidates_in(const Survey& survey, const FolderReader& folders) {
  std::vector<std::string> tops{survey.all.root + "/"};
  for (const auto& [split, folder] : survey.split_folders) tops.push_back(folders.unwrapped_root(folder, false) + "/");
  std::map<std::string_view, int64_t> lists_in;
  for (const Source& file : survey.other_files) lists_in[folder_of(file.path)] += has_list_extension(file.path) ? 1 : 0;
  std::vector<Source> candidates;
  for (const Source& file : survey.other_files) {
    if (!has_list_extension(file.path) || is_submission(stem_of(file.path)) ||
        has_word(stem_of(file.path), {"readme", "license"}))
      continue;
    const std::string_view folder = folder_of(file.path);
    const bool well_placed = std::ranges::any_of(tops, [&](const std::string& top) { return is_below(top, folder); }) ||
                             !holds_images(folder, survey.all) || is_annotation_folder(last_name(folder));
    const bool well_named = is_called_labels(file.path) || stem_of(file.path) == "metadata";
    const bool stands_out = well_named || split_named(stem_of(file.path)) || lists_in[folder] <= kMostListsInAFolder;
    if ((well_placed || well_named) && stands_out) candidates.push_back(file);
  }
  // Those that name a split go first, and `train` before `trainval`.
  std::ranges::stable_sort(candidates, {}, [](const Source& file) {
    return std::tuple(!split_of_list(file.path), split_of_list(file.path), has_word(stem_of(file.path), {"trainval"}));
  });
  return candidates;
}

bool is_answers_of_a_model(const Source& file) {
  if (!file.path.ends_with(".csv")) return false;
  const std::string start = file.read_start(64);
  return std::ranges::any_of(
      std::array{"path,label,confidence,error", "path,labels,error", "path,value,low,high,error"},
      [&](const char* header) { return start.starts_with(header); });
}

/// Whether each row mentions a folder that its image is in, so that the list tells the same as the folders.
bool repeats_the_folders(const LocatedList& glance, const Folder& all) {
  for (size_t i = 0; i < std::min(glance.files.size(), glance.first_rows.size()); ++i) {
    if (!is_below(glance.files[i].path, all.root)) return false;
    std::vector<std::string> names = split(all.folders_of(glance.files[i]), '/');
    std::erase_if(names, split_mentioned);
    if (std::ranges::find_first_of(names, glance.first_rows[i]) == names.end()) return false;
  }
  return true;
}

std::set<std::string> labels_of(const LocatedList& list) {
  std::set<std::string> labels;
  for (const ListRow& row : list.rows) labels.insert(row.label);
  return labels;
}

/// Competitions fill the test list's column with one value.
bool has_real_labels(const LocatedList& list, const Survey& survey) {
  if (!list.has_labels) return false;
  const std::set<std::string> labels = labels_of(list);
  const auto test = survey.split_folders.find(Split::test);
  const bool is_of_test = split_of_list(list.path) == Split::test ||
                          (test != survey.split_folders.end() && is_below(list.files[0].path, test->second.root));
  if (is_of_test && labels.size() == 1 && list.rows.size() > 1) return false;
  return list.label_is_declared || list.rows.size() <= kFewRows || 10 * labels.size() <= 9 * list.rows.size();
}

[[noreturn]] void refuse_both(const LocatedList& one, const LocatedList& other) {
  fail<UsageError>(
      "both {} and {} name its images, and they differ; give the list to train on as DATA, and any other with "
      "--eval-data",
      one.path, other.path);
}

/// Such as train1.txt and train2.txt, which are other ways to split one set.
void refuse_alternatives(const std::vector<LocatedList>& lists) {
  std::map<std::pair<std::string_view, std::optional<Split>>, const LocatedList*> first;
  for (const LocatedList& list : lists) {
    const auto [entry, is_new] = first.try_emplace({folder_of(list.path), split_of_list(list.path)}, &list);
    if (!is_new && split_of_list(list.path)) refuse_both(*entry->second, list);
  }
}

/// Drops each list whose images an earlier one has, if the two agree or the earlier one is a split of it.
void drop_repeats(std::vector<LocatedList>& lists) {
  if (lists.size() < 2) return;
  std::unordered_map<std::string_view, std::pair<size_t, std::string_view>> seen;  // To the list and the label.
  std::vector<bool> dropped(lists.size());
  std::vector<std::optional<Split>> splits(lists.size());
  for (size_t n = 0; n < lists.size(); ++n) {
    const LocatedList& list = lists[n];
    splits[n] = split_of_list(list.path);
    const bool is_trainval = has_word(stem_of(list.path), {"trainval"});
    for (size_t i = 0; i < list.rows.size(); ++i) {
      const auto found = seen.find(list.files[i].path);
      if (found == seen.end()) continue;
      const LocatedList& earlier = lists[found->second.first];
      const bool same_split = splits[found->second.first] == splits[n];
      const bool is_the_whole = is_trainval || (!same_split && !splits[n]);
      if (!same_split && !is_the_whole) continue;
      dropped[n] = true;
      if (is_the_whole || (earlier.rows.size() == list.rows.size() && found->second.second == list.rows[i].label))
        continue;
      refuse_both(earlier, list);
    }
    for (size_t i = 0; i < list.rows.size() && !dropped[n]; ++i)
      seen.try_emplace(list.files[i].path, n, list.rows[i].label);
  }
  for (size_t n = lists.size(); n-- > 0;) {
    if (dropped[n]) lists.erase(lists.begin() + static_cast<ptrdiff_t>(n));
  }
}

LabelsByPath labels_by_path(const std::vector<LocatedList>& lists) {
  LabelsByPath labels;
  for (const LocatedList& list : lists) {
    for (size_t i = 0; i < list.rows.size(); ++i) labels.try_emplace(list.files[i].path, list.rows[i].label);
  }
  return labels;
}

/// How the lists' labels compare with the class folders of the training images.
struct Comparison {
  std::map<std::string, std::string> folder_of_label;
  bool agree = true;  ///< Each label has one folder, and each folder one label.
  int64_t named = 0;
  int64_t in_those_folders = 0;
  int64_t in_all_folders = 0;
};

Comparison compare(const LabelsByPath& labels, const Part& by_folders) {
  Comparison result{.in_all_folders = std::ssize(by_folders.samples)};
  std::map<std::string_view, std::string_view> label_of_folder;
  for (const Sample& sample : by_folders.samples) {
    const auto found = labels.find(sample.source.path);
    if (found == labels.end() || found->second.empty()) continue;
    ++result.named;
    result.agree &= result.folder_of_label.emplace(found->second, sample.label).first->second == sample.label;
    result.agree &= label_of_folder.emplace(sample.label, found->second).first->second == found->second;
  }
  result.in_those_folders = std::ranges::count_if(
      by_folders.samples, [&](const Sample& sample) { return label_of_folder.contains(sample.label); });
  return result;
}

std::optional<Comparison> compare_with_folders(const std::vector<LocatedList>& lists, const Survey& survey,
                                               const FolderReader& folders) {
  const auto train = survey.split_folders.find(Split::train);
  const Folder& folder = train != survey.split_folders.end() ? train->second : survey.all;
  try {
    const Part part = FolderReader{.known = folders.known}.read(folder);
    if (part.has_class_folders) return compare(labels_by_path(lists), part);
  } catch (const Error&) {
    return std::nullopt;  // The folders give no reading of their own.
  }
  return std::nullopt;
}

/// False if the folders label many more images, and the lists say the same or are mere notes.
bool lists_win(const std::vector<LocatedList>& lists, const Comparison& comparison, const Survey& survey) {
  if (comparison.named == 0) return true;  // They are about another split.
  const bool declared = std::ranges::any_of(lists, [](const LocatedList& list) {
    return list.label_is_declared || is_called_labels(list.path) || (split_of_list(list.path) && !list.has_header);
  });
  const bool are_splits =
      std::ranges::any_of(lists, [](const LocatedList& list) { return split_of_list(list.path).has_value(); });
  if (comparison.agree) return are_splits || 2 * comparison.named >= comparison.in_all_folders;
  if (declared && (are_splits || 2 * comparison.named >= comparison.in_those_folders)) return true;
  if (!declared && 2 * comparison.named < comparison.in_those_folders) return false;
  fail<UsageError>(
      "{0}: its folders and its list give different classes. For the list's ({1}), give {2} as DATA; for the folders', "
      "add --set data.label_level=top",
      survey.root, some_of(labels_of(lists[0])), lists[0].path);
}

/// For lists of numbers: the names in a file such as label.txt, or else those of the folders.
std::vector<ClassName> names_for(const std::vector<LocatedList>& lists, const std::vector<Source>& texts,
                                 const std::optional<Comparison>& comparison, const DataSettings& settings) {
  std::set<std::string> labels;
  for (const LocatedList& list : lists) labels.merge(labels_of(list));
  labels.erase("");
  if (labels.empty() ||
      !std::ranges::all_of(labels, [](const std::string& label) { return parse_integer(label).has_value(); }))
    return {};
  for (const Source& file : texts) {
    if (!may_name_classes(stem_of(file.path))) continue;
    const std::string text = with_error_prefix(file.path, [&] { return list_text(file.read(), settings); });
    if (auto names = class_names_in(text, labels); !names.empty()) return names;
  }
  if (!comparison || !comparison->agree || comparison->folder_of_label.size() != labels.size()) return {};
  std::vector<ClassName> names;
  for (const auto& [label, folder] : comparison->folder_of_label) names.push_back({label, folder});
  std::ranges::sort(names, natural_less, &ClassName::label);
  return names;
}

struct Found {
  std::vector<LocatedList> labelled;
  std::vector<LocatedList> unlabelled;  ///< Only those that name a split.
  std::vector<Source> other_texts;
};

Found find_lists(const Survey& survey, const DataSettings& settings, const FolderReader& folders, Sources& sources) {
  ImageIndex index = settings.root.empty() ? ImageIndex(survey.root, [&] { return survey.all.images; })
                                           : images_around(survey.root, settings, sources);
  Found found;
  for (const Source& file : candidates_in(survey, folders)) {
    const auto glance = glance_at_list(file, settings, sources, index);
    if (!glance) found.other_texts.push_back(file);
    if (!glance || is_answers_of_a_model(file)) continue;
    LocatedList list;
    try {
      list = read_list(file, settings, ListUse::labels, sources, index);
    } catch (const UsageError& error) {
      // A test list often has the training list's other columns, and no label.
      const bool lacks_label = split_of_list(file.path) == Split::test && !found.labelled.empty();
      if (!lacks_label && !repeats_the_folders(*glance, survey.all))
        fail<UsageError>("{}. To go by folders or file names instead, add --set data.label_level=top or name",
                         error.what());
      if (lacks_label) folders.log.warn("left out the test images: {}", error.what());
      continue;
    }
    if (has_real_labels(list, survey)) {
      found.labelled.push_back(std::move(list));
    } else if (split_of_list(list.path)) {
      for (ListRow& row : list.rows) row.label.clear();
      found.unlabelled.push_back(std::move(list));
    }
  }
  return found;
}

/// Lists that only say which images a split has take their labels from a list of all the images, if there is one.
void label_split_lists(Found& found) {
  const auto is_train = [](const LocatedList& list) { return split_of_list(list.path) == Split::train; };
  if (found.labelled.size() != 1 || std::ranges::none_of(found.unlabelled, is_train)) return;
  const LabelsByPath labels = labels_by_path(found.labelled);
  std::vector<LocatedList> lists;
  for (LocatedList& list : found.unlabelled) {
    for (size_t i = 0; i < list.rows.size(); ++i) {
      if (const auto label = labels.find(list.files[i].path); label != labels.end()) list.rows[i].label = label->second;
    }
    list.label_is_declared = true;
    if (labels_of(list) != std::set<std::string>{""}) lists.push_back(std::exchange(list, {}));
  }
  std::erase_if(found.unlabelled, [](const LocatedList& list) { return list.rows.empty(); });
  std::ranges::move(found.labelled, std::back_inserter(lists));
  found.labelled = std::move(lists);
}

}  // namespace

void deal_rows(LocatedList list, const std::function<std::optional<Split>(const Source&)>& split_of,
               std::map<std::optional<Split>, Part>& parts, const Log& log) {
  std::vector<std::string> unlabelled;
  for (size_t i = 0; i < list.rows.size(); ++i) {
    ListRow& row = list.rows[i];
    Part& part = parts[row.split ? row.split : split_of(list.files[i])];
    if (part.origin.empty()) {
      part = {.origin = list.path,
              .from_list = true,
              .has_groups = list.has_groups,
              .label_title = list.label_title,
              .label_columns = list.label_columns};
      part.samples.reserve(list.rows.size() - i);
    }
    if (row.label.empty()) {
      unlabelled.push_back(row.path);
      ++part.left_out;
    } else {
      part.samples.push_back({std::move(list.files[i]), std::move(row.label), std::move(row.group)});
    }
  }
  std::erase_if(parts, [](const auto& entry) { return entry.second.samples.empty(); });
  if (!unlabelled.empty())
    log.warn("{}: left out {} rows with no label: {}", list.path, unlabelled.size(), first_few(unlabelled, 3));
}

Listed read_lists_in(const Survey& survey, const DataSettings& settings, const FolderReader& folders,
                     Sources& sources) {
  Found found = find_lists(survey, settings, folders, sources);
  label_split_lists(found);
  with_error_prefix(survey.root, [&] {
    for (auto* lists : {&found.labelled, &found.unlabelled}) {
      drop_repeats(*lists);
      refuse_alternatives(*lists);
    }
  });
  const auto comparison = found.labelled.empty() ? std::nullopt : compare_with_folders(found.labelled, survey, folders);
  if (comparison && !lists_win(found.labelled, *comparison, survey)) {
    folders.log.warn("passed over {}, which names only {} of the images", found.labelled[0].path, comparison->named);
    found.labelled.clear();
  }
  const std::vector<ClassName> names = names_for(found.labelled, found.other_texts, comparison, settings);

  Listed listed;
  for (LocatedList& list : found.labelled) {
    const auto split_of = [&, own = split_of_list(list.path)](const Source& file) {
      for (const auto& [split, folder] : survey.split_folders) {
        if (!own && is_below(file.path, folder.root)) return std::optional(split);
      }
      return own;
    };
    deal_rows(std::move(list), split_of, listed.labelled, folders.log);
  }
  for (auto& [split, part] : listed.labelled) part.class_names = names;
  for (LocatedList& list : found.unlabelled) {
    Folder& folder =
        listed.unlabelled.try_emplace(split_of_list(list.path).value_or(Split::train), survey.all.root).first->second;
    std::ranges::copy_if(list.files, std::back_inserter(folder.images),
                         [&](const Source& file) { return is_below(file.path, folder.root); });
    std::ranges::sort(folder.images, {}, &Source::path);
  }
  std::erase_if(listed.unlabelled, [](const auto& entry) { return entry.second.images.empty(); });
  if (!listed.unlabelled.contains(Split::train)) listed.unlabelled.clear();
  return listed;
}

}  // namespace vit
