#include "api/backbone.h"

#include <ranges>

#include "api/logging.h"
#include "base/error.h"
#include "store/locate.h"
#include "weights/model_file.h"

namespace vit {

Classifier open_backbone(LoadOptions options) {
  const Config config = read_config(options.config);
  const Settings& settings = config.settings;
  if (settings.model.pretrained.empty())
    fail<UsageError>("comparing photos needs a pretrained model, and the config names none");
  options.model = locate_model(settings.model.pretrained, {log_to(options.on_log), options.on_progress});
  std::vector<std::string>& overrides = options.config.overrides;
  if (settings.preprocess.resize == Resize::automatic) overrides.emplace_back("preprocess.resize=squash");
  if (settings.model.image_size == kAuto) {
    const int64_t patch = ModelFile(options.model).read(config, {}).config.settings.model.patch_size;
    overrides.push_back(fmt::format("model.image_size={}", kSurveyGrid * patch));
  }
  return Classifier(options);
}

std::vector<Embedding> embed_photos(const Classifier& backbone, const Pile& pile, Range photos) {
  std::vector<Picture> pictures;
  for (const Source& photo : std::span(pile.photos).subspan(photos.first, photos.count))
    pictures.emplace_back(photo.path);
  return backbone.embed_batch(pictures);
}

Points comparable(const Points& features, int64_t count) {
  Points first = features.some(std::vector(std::from_range, std::views::iota(int64_t{0}, count)));
  first.subtract(first.mean());
  first.normalize();
  return first;
}

}  // namespace vit
