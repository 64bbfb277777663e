#include "dataset/dataset.h"

#include <algorithm>
#include <regex>
#include <unordered_set>

#include "base/error.h"
#include "base/text.h"
#include "dataset/sorted_folder.h"

namespace vit {
namespace {

/// The group is the pattern's first capture, or all that it matched, in the path below the data's root.
void find_groups(Part& part, const std::string& expression) {
  std::regex pattern;
  try {
    pattern = std::regex(expression);
  } catch (const std::regex_error& error) {
    fail<UsageError>("data.group `{}` is neither a column nor a regular expression: {}", expression, error.what());
  }
  const std::string root = (part.from_list ? fs::path(part.origin).parent_path() : fs::path(part.origin)) / "";
  for (Sample& sample : part.samples) {
    const std::string path = sample.source.path.substr(sample.source.path.starts_with(root) ? root.size() : 0);
    std::smatch match;
    if (std::regex_search(path, match, pattern)) sample.group = match.str(match.size() > 1 ? 1 : 0);
  }
}

/// For a list of paths alone, whose folders may be the classes.
Folder folder_around(LocatedList list) {
  std::ranges::sort(list.files, {}, &Source::path);
  std::string_view root = folder_of(list.files.front().path);
  if (root == folder_of(list.files.back().path))
    fail("{}: it has no labels; expected a path and a label, separated by a tab, comma, semicolon or space", list.path);
  while (!root.empty() && !is_below(list.files.back().path, root)) root = folder_of(root);
  return {std::string(root), std::move(list.files)};
}

/// Names such as `scan_1.jpg` can look like labels.
bool has_no_known_label(const Part& part, const std::set<std::string>& known) {
  const auto could_be_known = [&](const Sample& sample) {
    return known.contains(sample.label) || parse_number(sample.label);
  };
  return !part.from_list && !part.has_class_folders && !known.empty() &&
         std::ranges::none_of(part.samples, could_be_known);
}

void check_groups(const Part& part, const std::string& group, const Log& log) {
  const auto lacks_one = [](const Sample& sample) { return sample.group.empty(); };
  const auto without = std::ranges::count_if(part.samples, lacks_one);
  if (without == std::ssize(part.samples) && !part.has_groups)
    fail<UsageError>("{}: data.group `{}` names no column and matches no path", part.origin, group);
  if (without == 0) return;
  log.warn("data.group `{}` gives no group to {} of {} images, such as {}; each of those may go to either side", group,
           without, part.samples.size(), std::ranges::find_if(part.samples, lacks_one)->source.path);
}

}  // namespace

Dataset::Dataset(const std::string& path, DataSettings settings, std::set<std::string> known, const Log& log)
    : settings_(std::move(settings)),
      folders_{settings_.label_level, std::move(known), log},
      sources_(settings_.encoding, log),
      root_(absolute_path(path)) {
  auto files = sources_.list(root_);
  if (!files) {
    const Source file = sources_.find(root_);
    if (!file.exists()) fail("{}: no such file or folder", path);
    if (file.is_image())
      fail<UsageError>("{}: is one image; give a folder, a list or an archive of labelled images", path);
    open_list(file);
    return;
  }
  if (fs::exists(fs::path(root_) / kSortRecordFile))
    settings_.exclude.append_range(std::array{kUnsureFolder, kUnfamiliarFolder, kUntaggedFolder});
  std::erase_if(*files, [&](const Source& file) { return is_excluded(file.path, root_, settings_); });
  leave_out_raw_files(*files, root_, log);
  Survey survey{.root = root_, .all = {root_}};
  for (Source& file : *files) (file.is_image() ? survey.all.images : survey.other_files).push_back(std::move(file));
  if (survey.all.images.empty()) fail("{}: there are no images in it", path);
  open_folder(std::move(survey));
}

void Dataset::open_list(const Source& list) {
  ImageIndex index = images_around(list.path, settings_, sources_);
  LocatedList located = read_list(list, settings_, ListUse::labels, sources_, index);
  if (!located.has_labels) {
    subsets_[std::nullopt] = folder_around(std::move(located));
    return;
  }
  std::map<std::optional<Split>, Part> parts;
  deal_rows(std::move(located), [](const Source&) { return std::nullopt; }, parts, folders_.log);
  for (auto& [split, part] : parts) subsets_[split] = std::move(part);
}

void Dataset::open_folder(Survey survey) {
  survey.all.root = folders_.unwrapped_root(survey.all, true);
  // Whatever is unclear about the folders does not matter if lists say it all.
  std::exception_ptr unclear;
  try {
    survey.split_folders = folders_.splits_of(survey.all);
  } catch (const UsageError&) {
    unclear = std::current_exception();
  }
  const bool folders_were_chosen = settings_.label_level != LabelLevel::automatic;
  Listed listed = folders_were_chosen ? Listed() : read_lists_in(survey, settings_, folders_, sources_);
  if (unclear && listed.empty()) std::rethrow_exception(unclear);
  if (!listed.empty()) {
    take_lists(std::move(listed), survey);
  } else if (survey.split_folders.empty()) {
    subsets_[std::nullopt] = std::move(survey.all);
  } else {
    for (auto& [split, folder] : survey.split_folders) subsets_[split] = std::move(folder);
  }
}

/// A split that no list covers comes from its folder, and the training split from whatever the lists leave.
void Dataset::take_lists(Listed listed, const Survey& survey) {
  std::unordered_set<std::string_view> named;
  for (auto& [split, folder] : listed.unlabelled) subsets_[split] = std::move(folder);
  for (auto& [split, part] : listed.labelled) subsets_[split] = std::move(part);
  if (subsets_.size() > 1 && subsets_.contains(std::nullopt) && !has(Split::train))
    subsets_[Split::train] = std::move(subsets_.extract(std::nullopt).mapped());
  int64_t without_label = 0;
  for (const auto& [split, subset] : subsets_) {
    if (const auto* part = std::get_if<Part>(&subset)) {
      for (const Sample& sample : part->samples) named.insert(sample.source.path);
      without_label += part->left_out;
    } else {
      for (const Source& file : std::get<Folder>(subset).images) named.insert(file.path);
    }
  }
  const auto unnamed_in = [&](const Folder& folder) {
    Folder rest{folder.root};
    std::ranges::copy_if(folder.images, std::back_inserter(rest.images),
                         [&](const Source& file) { return !named.contains(file.path); });
    return rest;
  };
  for (const auto& [split, folder] : survey.split_folders) {
    if (Folder rest = unnamed_in(folder); !has(split) && !subsets_.contains(std::nullopt) && !rest.images.empty()) {
      for (const Source& file : folder.images) named.insert(file.path);
      subsets_[split] = std::move(rest);
    }
  }
  Folder rest = unnamed_in(survey.all);
  if (std::ssize(rest.images) <= without_label) return;
  if (!has(Split::train) && !subsets_.contains(std::nullopt)) {
    subsets_[Split::train] = std::move(rest);
    return;
  }
  folders_.log.warn("{}: left out {} images that no list labels, such as {}", root_, rest.images.size(),
                    rest.images[0].path.substr(root_.size() + 1));
}

Part Dataset::part(Split split) { return read(split); }

Part Dataset::everything() {
  if (subsets_.size() == 1) return read(subsets_.begin()->first);
  Part whole = read(subsets_.begin()->first);
  whole.origin = root_;
  while (!subsets_.empty()) {
    const std::optional<Split> split = subsets_.begin()->first;
    if (auto more = first_labelled({split.value_or(Split::train)}))
      std::ranges::move(more->samples, std::back_inserter(whole.samples));
  }
  return whole;
}

Part Dataset::training_part() { return has(Split::train) ? part(Split::train) : everything(); }

std::optional<Part> Dataset::first_labelled(std::initializer_list<Split> splits) {
  for (const Split split : splits) {
    if (!has(split)) continue;
    const Folder* folder = std::get_if<Folder>(&subsets_[split]);
    const std::string place = folder != nullptr ? std::string(folder_of(folder->images[0].path)) : "";
    try {
      Part found = part(split);
      if (has_no_known_label(found, folders_.known)) throw Unlabelled(found.origin);
      return found;
    } catch (const Unlabelled&) {
      folders_.log.warn("left out the images in {}, which have no labels", place);
    } catch (const Error& error) {
      if (split != Split::test) throw;
      folders_.log.warn("left out the test images: {}", error.what());
    }
  }
  return std::nullopt;
}

Part Dataset::read(std::optional<Split> split) {
  Subset subset = std::move(subsets_.extract(split).mapped());
  auto* folder = std::get_if<Folder>(&subset);
  Part part = folder != nullptr ? folders_.read(std::move(*folder)) : std::get<Part>(std::move(subset));
  if (settings_.group.empty()) return part;
  if (!part.has_groups) find_groups(part, settings_.group);
  check_groups(part, settings_.group, folders_.log);
  return part;
}

void write_list(const fs::path& path, const std::vector<Sample>& samples,
                const std::function<std::string(const Sample&)>& label_of) {
  std::vector<std::string> lines;
  lines.reserve(samples.size());
  for (const Sample& sample : samples) {
    lines.push_back(csv_field(sample.source.path, '\t') + '\t' + csv_field(label_of(sample), '\t') + '\n');
  }
  std::ranges::sort(lines);
  write_file(path, fmt::format("{}", fmt::join(lines, "")));
}

Part read_written_list(const fs::path& path, const std::string& encoding) {
  const std::string text = read_file(path);
  Sources sources(encoding, {});
  Part part{.origin = absolute_path(path), .from_list = true};
  RowReader reader(text, '\t');
  while (auto cells = reader.next()) {
    if (cells->size() > 2) fail("{}:{}: expected a path, a tab and a class", path.string(), reader.line());
    cells->resize(2);  // An image may have no tags.
    part.samples.push_back({sources.find(path.parent_path() / (*cells)[0]), std::move((*cells)[1])});
  }
  return part;
}

}  // namespace vit
