#include "task/tag_labels.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "metrics/tag_scorer.h"
#include "task/class_labels.h"

namespace vit {
namespace {

using Tags = std::vector<std::string>;

/// In the order in which they win: a tag may hold the later ones.
constexpr std::array kSeparators{kValueSeparator, kTagSeparator, '|', ',', ' '};

/// A data frame writes a list as `['cat', 'dog']`, `['cat' 'dog']`, `('cat', 'dog')` or `[0 3]`.
bool is_bracketed(std::string_view label) {
  const bool starts_quoted = label.find_first_of("({") == 0 && label.find_first_of("'\"") == 1;
  return (label.starts_with('[') && label.ends_with(']')) ||
         (starts_quoted && label.find_last_of(")}") == label.size() - 1);
}

Tags quoted_words(std::string_view text) {
  Tags words;
  for (size_t open = text.find_first_of("'\""); open != std::string_view::npos;) {
    const size_t close = std::min(text.find(text[open], open + 1), text.size());
    words.emplace_back(text.substr(open + 1, close - open - 1));
    open = text.find_first_of("'\"", close + 1);
  }
  return words;
}

Tags split_label(std::string_view label, char separator) {
  if (is_bracketed(label)) {
    label = label.substr(1, label.size() - 2);
    if (Tags words = quoted_words(label); !words.empty()) return words;
    separator = label.contains(',') ? ',' : ' ';
  }
  Tags tags;
  for (const std::string& word : split(label, separator)) {
    if (const std::string_view tag = trim(word); !tag.empty() && tag != std::string{kValueSeparator})
      tags.emplace_back(tag);
  }
  return tags;
}

/// By label. One separator serves the whole list, and a label that is a known tag is never split.
std::map<std::string, Tags> split_labels(const Part& part, const std::set<std::string>& known) {
  const std::set<std::string> labels = labels_in(part);
  const auto occurs = [&](char separator) {
    return std::ranges::any_of(labels, [&](const std::string& label) {
      return label.size() > 1 && label.contains(separator) && !known.contains(label);
    });
  };
  const auto* found = std::ranges::find_if(kSeparators, occurs);
  const bool comes_split = !part.from_list || !part.label_columns.empty() || found == kSeparators.end();
  std::map<std::string, Tags> tags;
  for (const std::string& label : labels)
    tags[label] = known.contains(label) ? Tags{label} : split_label(label, comes_split ? kValueSeparator : *found);
  return tags;
}

/// How many tags there are, if each label has a 0 or a 1 for every one, as in `0,1,1`. Otherwise 0.
size_t length_of_vectors(const std::map<std::string, Tags>& labels) {
  const size_t length = labels.begin()->second.size();
  const auto is_vector = [&](const Tags& items) {
    const auto is_flag = [](const std::string& item) { return parse_number(item) == 0 || parse_number(item) == 1; };
    return items.size() == length && std::ranges::all_of(items, is_flag);
  };
  return length > 1 && std::ranges::all_of(labels | std::views::values, is_vector) ? length : 0;
}

std::map<std::string, Tags> read_tags(const Part& part, const Classes& classes) {
  std::map<std::string, Tags> labels = split_labels(part, classes.spellings());
  const size_t length = part.label_columns.empty() ? length_of_vectors(labels) : 0;
  if (length == 0) return labels;
  if (length != classes.names.size())
    fail("{}: its labels have a 0 or a 1 for {} tags, but there are {}", part.origin, length, classes.names.size());
  for (Tags& tags : labels | std::views::values) {
    for (const auto& [index, flag] : std::views::enumerate(std::exchange(tags, {}))) {
      if (parse_number(flag) == 1) tags.push_back(classes.names[index]);
    }
  }
  return labels;
}

bool reads_as_tags(const std::set<std::string>& labels, char separator) {
  std::map<std::string, int64_t> uses;
  std::set<size_t> lengths;
  size_t made_of_others = 0;
  for (const std::string& label : labels) {
    const Tags tags = split_label(label, separator);
    for (const std::string& tag : tags) ++uses[tag];
    lengths.insert(tags.size());
    const auto stands_alone = [&](const std::string& tag) { return labels.contains(tag); };
    made_of_others += tags.size() > 1 && std::ranges::all_of(tags, stands_alone) ? 1 : 0;
  }
  // Names of classes share words too, as in `red apple` and `red pepper`, but not these marks.
  const bool is_mark = separator != ' ' && separator != ',';
  if (is_mark && std::ranges::any_of(uses, [](const auto& entry) { return entry.second > 1; })) return true;
  // So do `ace of spades` and `joker`, but their labels are not of so many lengths.
  return 10 * made_of_others >= labels.size() || (labels.size() > uses.size() && lengths.size() > 2);
}

}  // namespace

Classes learn_tags(Part& part, const DataSettings& settings) {
  Classes classes =
      configured_classes(settings.class_names.empty() ? DataSettings{.class_names = part.class_names} : settings);
  if (classes.names.empty()) classes.names = part.label_columns;
  if (classes.names.empty()) {
    std::set<std::string> all;
    const std::map<std::string, Tags> labels = split_labels(part, {});
    for (const auto& [label, tags] : labels) all.insert_range(tags);
    if (const size_t length = length_of_vectors(labels); length > 0)
      all = std::views::iota(size_t{0}, length) | std::views::transform([](size_t i) { return std::to_string(i); }) |
            std::ranges::to<std::set>();
    classes.names.assign_range(all);
    std::ranges::sort(classes.names, natural_less);
    refuse_mixed_case(classes.names, part.origin);
  }
  for (const std::string& name : classes.names) {
    if (name.contains(kTagSeparator))
      fail("{}: the tag `{}` has a `{}` in its name, which stands between tags in vit's lists", part.origin, name,
           kTagSeparator);
  }
  assign_tags(part, classes);
  return classes;
}

void assign_tags(Part& part, const Classes& classes) {
  std::map<std::string, size_t> index;
  for (const auto* spellings : {&classes.names, &classes.labels}) {
    for (size_t i = 0; i < spellings->size(); ++i) index.try_emplace((*spellings)[i], i);
  }
  for (const std::string& column : part.label_columns) {
    const auto found = std::ranges::find(classes.names, lowercase(column), lowercase);
    if (found != classes.names.end()) index.try_emplace(column, found - classes.names.begin());
  }
  const auto index_of = [&](const std::string& tag) {
    if (!index.contains(tag))
      fail("{}: unknown tag {}; the tags are {}", part.origin, tag, first_few(classes.names, 10));
    return index.at(tag);
  };
  std::vector<std::string> without_column = classes.names;
  for (const std::string& column : part.label_columns) {
    if (index.contains(column)) std::erase(without_column, classes.names[index.at(column)]);
  }
  if (!part.label_columns.empty() && !without_column.empty())
    fail("{}: it has no column for {}", part.origin, first_few(without_column));

  const std::map<std::string, Tags> tags = read_tags(part, classes);
  std::vector<int64_t> images(classes.names.size());
  for (Sample& sample : part.samples) {
    sample.target.assign(images.size(), 0);
    for (const std::string& tag : tags.at(sample.label)) {
      sample.target[index_of(tag)] = 1;
      ++images[index_of(tag)];
    }
  }
  for (Sample& sample : part.samples) {
    sample.stratum = 0;
    for (int64_t tag = 0; tag < std::ssize(images); ++tag) {
      if (sample.target[tag] > 0 && (sample.stratum == 0 || images[tag] < images[sample.stratum - 1]))
        sample.stratum = tag + 1;
    }
  }
}

std::optional<std::string> label_with_several_tags(const Part& part) {
  const std::set<std::string> labels = labels_in(part);
  for (const char separator : kSeparators) {
    const auto several = std::ranges::find_if(
        labels, [&](const std::string& label) { return split_label(label, separator).size() > 1; });
    if (several != labels.end() && (is_bracketed(*several) || reads_as_tags(labels, separator))) return *several;
  }
  return std::nullopt;
}

}  // namespace vit
