#include "label/pile.h"

#include <algorithm>

#include "base/error.h"
#include "base/random.h"
#include "dataset/dataset.h"
#include "dataset/list_reading.h"
#include "label/real_path.h"
#include "task/choice.h"

namespace vit {
namespace {

/// Nothing if the photos have no labels, or only names that may as well be a camera's.
std::optional<Part> labelled_part(const DataSettings& settings, const Log& log) {
  try {
    Part part = Dataset(settings.path, settings, {}, {}).training_part();
    if (!part.from_list && !part.has_class_folders) return std::nullopt;
    const auto task = task_for(part, settings);
    if (task->kind() == TaskKind::regression || labels_in(part).size() < 2) return std::nullopt;
    for (Sample& sample : part.samples) sample.label = task->label_of(sample);
    log.info("The photos are labelled by {}; if those are not classes, add --unlabelled", part.labelled_by);
    return part;
  } catch (const Unlabelled&) {
    return std::nullopt;
  } catch (const Error& error) {
    log.warn("the photos are taken as unlabelled: {}", error.what());
    return std::nullopt;
  }
}

}  // namespace

Pile find_pile(const DataSettings& settings, bool ignores_labels, const Log& log) {
  Pile pile{find_photos(settings, log)};
  if (pile.photos.empty()) fail("{}: there are no images in it", settings.path);
  const auto key = [&](const Source& photo) {
    const size_t skipped = photo.path.starts_with(settings.path) ? settings.path.size() : 0;
    return std::pair(hash_bytes(std::string_view(photo.path).substr(skipped)), std::string_view(photo.path));
  };
  std::ranges::sort(pile.photos, {}, key);
  for (Source& photo : pile.photos) photo.path = real_path(photo.path);
  std::set<std::string> seen;
  std::erase_if(pile.photos, [&](const Source& photo) { return !seen.insert(photo.path).second; });
  if (const auto part = ignores_labels ? std::nullopt : labelled_part(settings, log)) {
    for (const Sample& sample : part->samples)
      pile.given[real_path(sample.source.path)] = {.label = tags_in(sample.label), .origin = Origin::given};
  }
  return pile;
}

}  // namespace vit
