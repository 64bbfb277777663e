#include "dataset/naming.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "image/signature.h"

namespace vit {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, lowercase(name)) > 0;
}

std::optional<Split> split_of_word(std::string_view word) {
  for (const std::string_view ending : {"set", "data", "images", "list", "labels"}) {  // As in `TrainingSet`.
    if (word.ends_with(ending)) word.remove_suffix(ending.size());
  }
  return word == "trainval" ? Split::train : split_named(word);
}

}  // namespace

std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words(1);
  for (const char letter : lowercase(name)) {
    if ((letter >= 'a' && letter <= 'z') || static_cast<unsigned char>(letter) >= 0x80) {
      words.back() += letter;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  std::erase(words, "");
  return words;
}

bool has_word(std::string_view name, std::initializer_list<std::string_view> wanted) {
  return std::ranges::any_of(words_of(name), [&](const std::string& word) { return is_one_of(word, wanted); });
}

std::optional<Split> split_named(std::string_view name) {
  static const std::map<std::string, Split> kNames{
      {"train", Split::train},    {"training", Split::train}, {"val", Split::val}, {"valid", Split::val},
      {"validation", Split::val}, {"eval", Split::val},       {"dev", Split::val}, {"evaluation", Split::val},
      {"test", Split::test},      {"testing", Split::test}};
  const auto found = kNames.find(lowercase(name));
  return found != kNames.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<Split> split_mentioned(std::string_view name) {
  std::set<Split> splits;
  for (const std::string& word : words_of(name)) {
    if (const auto split = split_of_word(word)) splits.insert(*split);
  }
  return splits.size() == 1 ? std::optional(*splits.begin()) : std::nullopt;
}

std::vector<std::string> subject_of_split(std::string_view name) {
  std::vector<std::string> words = words_of(name);
  std::erase_if(words, [](const std::string& word) {
    return split_of_word(word) || is_image_folder(word) ||
           is_one_of(word, {"set", "data", "dataset", "image", "photos", "files", "split", "folder", "dir", "v"});
  });
  return words;
}

bool is_submission(std::string_view name) { return lowercase(name).contains("submi"); }

bool is_annotation_folder(std::string_view name) {
  return is_one_of(name, {"annotations", "annotation", "masks", "mask", "trimaps", "labels", "segmentations", "gt",
                          "segmentation", "segmentationclass", "segmentationobject", "ground_truth", "groundtruth"});
}

bool is_image_folder(std::string_view name) { return is_one_of(name, {"images", "imgs", "img", "jpegimages"}); }

bool has_list_extension(std::string_view path) { return has_extension(path, {"txt", "csv", "tsv", "jsonl", "json"}); }

std::optional<std::string_view> label_in_name(std::string_view path) {
  const std::string_view stem = stem_of(path);
  const size_t mark = stem.find_last_not_of("0123456789");
  if (mark == std::string::npos || mark == 0 || mark + 1 == stem.size()) return std::nullopt;
  if (stem[mark] != '_' && stem[mark] != '.') return std::nullopt;
  const std::string_view prefix = stem.substr(0, stem.find_first_of("_."));
  if (is_one_of(prefix, {"img", "dsc", "dscn", "dscf", "pxl", "dji", "image", "screenshot"})) return std::nullopt;
  return stem.substr(0, mark);
}

std::string some_of(const std::set<std::string>& names) {
  std::vector<std::string> sorted(names.begin(), names.end());
  std::ranges::sort(sorted, natural_less);
  return first_few(sorted);
}

}  // namespace vit
