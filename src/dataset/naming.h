#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

// What the names of a data set's folders and files say, by the customs of those who publish them.

namespace vit {

enum class Split : uint8_t { train, val, test };

/// A name's runs of letters, in lower case.
std::vector<std::string> words_of(std::string_view name);

bool has_word(std::string_view name, std::initializer_list<std::string_view> wanted);

/// Of a name that is nothing else, such as `Train` or `valid`.
std::optional<Split> split_named(std::string_view name);

/// Of a name such as `train_list` or `seg_test`, if it mentions exactly one.
std::optional<Split> split_mentioned(std::string_view name);

/// The words beside the split's, but for those such as `set` and `images`, which say nothing.
std::vector<std::string> subject_of_split(std::string_view name);

/// A competition's form for the answers, whose labels are placeholders.
bool is_submission(std::string_view name);

/// `masks`, `annotations` and the like: images in it describe other images.
bool is_annotation_folder(std::string_view name);

/// `images` and the like.
bool is_image_folder(std::string_view name);

/// Whether a file of this name could be a list.
bool has_list_extension(std::string_view path);

/// The class in `<class>_<n>.png` or `<class>.<n>.png`. A camera's prefix is no class.
std::optional<std::string_view> label_in_name(std::string_view path);

// These work on the text, because std::filesystem::path is slow over a million files.
inline std::string_view first_name(std::string_view path) { return path.substr(0, path.find('/')); }
inline std::string_view last_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }
inline std::string_view folder_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string_view::npos ? 0 : slash);
}
inline std::string_view stem_of(std::string_view path) { return last_name(path).substr(0, last_name(path).rfind('.')); }
inline bool is_below(std::string_view path, std::string_view folder) {
  return path.size() > folder.size() && path.starts_with(folder) && path[folder.size()] == '/';
}

/// "a, b, c and 4 more", in natural order.
std::string some_of(const std::set<std::string>& names);

}  // namespace vit
