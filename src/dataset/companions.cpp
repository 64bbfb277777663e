#include "dataset/companions.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "dataset/naming.h"

namespace vit {
namespace {

bool is_mask_of_a_neighbour(const Source& image, const std::vector<Source>& images) {
  const std::string_view stem = stem_of(image.path);
  const std::string lower = lowercase(stem);
  return std::ranges::any_of(std::array{"mask", "seg", "gt", "trimap"}, [&](const char* word) {
    const size_t at = lower.rfind(word);
    if (at == std::string::npos || at < 2 || !std::string_view("_-. ").contains(stem[at - 1])) return false;
    return !with_any_extension(fmt::format("{}/{}", folder_of(image.path), stem.substr(0, at - 1)), images).empty();
  });
}

std::set<std::string_view> annotation_folders(const std::vector<Source>& images, const std::string& root) {
  std::set<std::string_view> folders;
  for (const Source& image : images) {
    std::string_view folder = folder_of(image.path);
    while (is_below(folder, root) && folders.insert(folder).second) folder = folder_of(folder);
  }
  std::set<std::string_view> parents_of_images;
  for (const std::string_view folder : folders) {
    if (is_image_folder(last_name(folder))) parents_of_images.insert(folder_of(folder));
  }
  std::erase_if(folders, [&](std::string_view folder) {
    return !is_annotation_folder(last_name(folder)) || !parents_of_images.contains(folder_of(folder));
  });
  return folders;
}

}  // namespace

void leave_out_masks(std::vector<Source>& images, const std::string& root, const Log& log) {
  const std::set<std::string_view> folders = annotation_folders(images, root);
  std::vector<std::string> masks;
  for (const Source& image : images) {
    bool in_folder = false;
    for (auto folder = folder_of(image.path); !folders.empty() && is_below(folder, root); folder = folder_of(folder))
      in_folder |= folders.contains(folder);
    if (in_folder || is_mask_of_a_neighbour(image, images)) masks.push_back(image.path);
  }
  if (masks.empty()) return;
  log.warn("{}: left out {} masks or annotations of other images, such as {}", root, masks.size(),
           masks[0].substr(root.size() + 1));
  std::erase_if(images, [&](const Source& image) { return std::ranges::binary_search(masks, image.path); });
}

void refuse_twin_files(const std::vector<Source>& images, const std::string& root) {
  size_t pairs = 0;
  std::string example;
  for (const Source& image : images) {
    if (!image.path.ends_with(".png")) continue;
    auto twins = with_any_extension(image.path.substr(0, image.path.rfind('.')), images);
    std::erase(twins, &image);
    if (!twins.empty() && pairs++ == 0)
      example = fmt::format("{} and {}", last_name(twins[0]->path), last_name(image.path));
  }
  if (5 * pairs <= 2 * images.size()) return;
  fail<UsageError>(
      "{}: its images come in pairs, such as {}. If the PNGs are masks, add --set 'data.exclude=*.png'; to train on "
      "both, --set data.label_level=top",
      root, example);
}

}  // namespace vit
