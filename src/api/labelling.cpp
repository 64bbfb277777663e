#include "vit/labelling.h"

#include <mutex>
#include <numeric>
#include <ranges>

#include "api/guard.h"
#include "api/logging.h"
#include "base/text.h"
#include "config/config.h"
#include "image/decode.h"
#include "image/encode.h"
#include "label/adviser.h"
#include "label/pile.h"
#include "label/real_path.h"
#include "store/locate.h"
#include "vit/classifier.h"
#include "weights/model_file.h"

namespace vit {
namespace {

constexpr int64_t kRecentAnswers = 50;
constexpr int64_t kPatchesAcross = 11;
constexpr int64_t kPhotosPerThreadAtOnce = 24;

ConfigOptions with_recipe(ConfigOptions options) {
  if (options.file.empty()) options.file = "default.yaml";
  return options;
}

DataSettings data_of(const LabelOptions& options) {
  DataSettings data = read_config(with_recipe(options.config)).settings.data;
  if (data.path.empty()) fail<UsageError>("give the photos to label");
  data.path = absolute_path(expand_home(data.path));
  std::error_code missing;
  if (fs::equivalent(data.path, expand_home(options.labels), missing)) {
    fail<UsageError>(
        "{0} cannot be both the photos and the list to write. To go on labelling, give the photos' folder; to review "
        "it, add --labels NEW.csv",
        options.labels);
  }
  return data;
}

/// As the default recipe's first pass sees the photos.
Classifier open_backbone(const LabelOptions& options) {
  ConfigOptions config = with_recipe(options.config);
  const Settings settings = read_config(config).settings;
  if (settings.model.pretrained.empty())
    fail<UsageError>("labelling needs a pretrained model, and the config names none");
  LoadOptions load{settings.model.pretrained, config, options.runtime, options.on_progress, options.on_log};
  if (settings.preprocess.resize == Resize::automatic) load.config.overrides.emplace_back("preprocess.resize=squash");
  if (settings.model.image_size == kAuto) {
    const ModelFile file(locate_model(load.model, {log_to(options.on_log), options.on_progress}));
    const int64_t patch = file.read(read_config(config), {}).config.settings.model.patch_size;
    load.config.overrides.push_back(fmt::format("model.image_size={}", kPatchesAcross * patch));
  }
  return Classifier(load);
}

Tags tidied(const std::vector<std::string>& names) {
  Tags classes;
  for (const std::string& name : names | std::views::transform(tags_in) | std::views::join) {
    if (!std::ranges::contains(classes, name)) classes.push_back(name);
  }
  return classes;
}

/// Training refuses classes that differ only in case.
Tags spelled_as(const Tags& classes, Tags tags) {
  for (std::string& tag : tags) {
    const auto known = std::ranges::find(classes, lowercase(tag), lowercase);
    if (known != classes.end() && !std::ranges::contains(classes, tag)) tag = *known;
  }
  return tags_in(text_of(tags));
}

}  // namespace

struct Labelling::State {
  explicit State(const LabelOptions& options)
      : log(log_to(options.on_log)),
        data(data_of(options)),
        pile(find_pile(data, options.unlabelled, log)),
        list(expand_home(options.labels), pile.given, data),
        first_classes(tidied(options.classes)),
        backbone(open_backbone(options)),
        raw(std::ssize(pile.photos), backbone.feature_count()) {
    for (const Source& photo : pile.photos) index.emplace(photo.path, std::ssize(index));
    const auto is_stranger = [&](const auto& row) { return !index.contains(row.first); };
    if (const auto strangers = std::ranges::count_if(list.rows(), is_stranger); strangers > 0)
      log.warn("{} rows of {} are for none of these photos, and stay as they are", strangers, options.labels);
  }

  template <class Work>
  auto locked(const Work& work) {
    const std::scoped_lock lock(mutex);
    const ThreadLimit limit(backbone.threads());
    return guarded([&] {
      if (list.refresh()) adviser.reset();
      return work();
    });
  }

  const Source& source(int64_t photo) const {
    if (photo < 0 || photo >= std::ssize(pile.photos)) fail<UsageError>("there is no photo {}", photo);
    return pile.photos[photo];
  }

  const LabelRow* row_of(int64_t photo) const {
    const auto found = list.rows().find(source(photo).path);
    return found != list.rows().end() && !found->second.label.empty() ? &found->second : nullptr;
  }

  std::vector<std::pair<int64_t, const LabelRow*>> answered() const {
    std::vector<std::pair<int64_t, const LabelRow*>> rows;
    for (const auto* row : list.ordered()) {
      const auto found = index.find(row->first);
      if (found != index.end() && !row->second.label.empty()) rows.emplace_back(found->second, &row->second);
    }
    return rows;
  }

  std::vector<int64_t> photos_looked_at() const { return {std::from_range, std::views::iota(int64_t{0}, looked_at)}; }

  const Adviser& advice() {
    if (features.count() != looked_at) {
      adviser.reset();
      features = raw.some(photos_looked_at());
      features.subtract(features.mean());
      features.normalize();
    }
    if (!adviser) adviser.emplace(features, answered(), first_classes);
    first_classes = adviser->classes();  // Their order gives them their keys, so it must not change.
    return *adviser;
  }

  std::vector<Card> cards(const std::vector<int64_t>& photos) {
    std::vector<Card> result;
    for (const int64_t photo : photos) {
      const LabelRow* row = row_of(photo);
      result.push_back({photo, source(photo).path, row != nullptr ? row->label : Tags()});
    }
    advice().advise(result);
    return result;
  }

  void commit(LabelList::Change change) {
    adviser.reset();
    if (!change.empty()) list.commit(std::move(change));
  }

  Log log;
  DataSettings data;
  Pile pile;
  std::unordered_map<std::string, int64_t> index;
  LabelList list;
  Tags first_classes;
  Classifier backbone;

  std::mutex mutex;
  Points raw;
  int64_t looked_at = 0;
  std::set<int64_t> excluded;  // Passed over, or unreadable.
  Points features;
  std::optional<Adviser> adviser;
};

Labelling::Labelling(const LabelOptions& options) : state_(guarded([&] { return std::make_unique<State>(options); })) {}

Labelling::~Labelling() = default;

bool Labelling::look_further() {
  State& state = *state_;
  const int64_t first = state.looked_at;
  const int64_t count = std::min(kPhotosPerThreadAtOnce * state.backbone.threads(), state.raw.count() - first);
  std::vector<Picture> pictures;
  for (int64_t i = 0; i < count; ++i) pictures.emplace_back(state.source(first + i).path);
  const std::vector<Embedding> embeddings = state.backbone.embed_batch(pictures);

  const std::scoped_lock lock(state.mutex);
  for (const auto& [features, error] : embeddings) {
    const int64_t photo = state.looked_at++;
    std::ranges::copy(features, state.raw[photo].begin());
    if (error.empty()) continue;
    state.excluded.insert(photo);
    state.log.warn("cannot read {}: {}", state.source(photo).path, error);
  }
  return state.looked_at < state.raw.count();
}

LabellingStatus Labelling::status() const {
  return state_->locked([&] {
    const Adviser& adviser = state_->advice();
    const auto answered = state_->answered();
    LabellingStatus status{.photos = state_->raw.count(),
                           .looked_at = state_->looked_at,
                           .labelled = std::ssize(answered),
                           .has_tags = adviser.has_tags(),
                           .can_undo = state_->list.can_undo(),
                           .came_labelled = !state_->pile.given.empty()};
    std::map<std::string, int64_t> sizes;
    for (const LabelRow* row : answered | std::views::values | std::views::reverse) {
      for (const std::string& name : row->label) ++sizes[name];
      if (row->suggested.empty() || status.foreseen == kRecentAnswers) continue;
      ++status.foreseen;
      status.foreseen_rightly += row->suggested == row->label ? 1 : 0;
    }
    for (const std::string& name : adviser.classes()) status.classes.emplace_back(name, sizes[name]);
    status.has_settled = status.foreseen == kRecentAnswers && adviser.has_settled(kRecentAnswers);
    return status;
  });
}

std::vector<Card> Labelling::cards(const std::vector<int64_t>& photos) const {
  return state_->locked([&] { return state_->cards(photos); });
}

std::optional<int64_t> Labelling::photo_at(const std::string& path) const {
  const auto found = state_->index.find(real_path(path));
  return found != state_->index.end() ? std::optional(found->second) : std::nullopt;
}

std::string Labelling::picture(int64_t photo, int64_t side) const {
  return guarded([&] {
    const ThreadLimit alone(1);
    return encode_jpeg(shrunk_to(decode_image(state_->source(photo).read(), side / 2), side));
  });
}

std::vector<int64_t> Labelling::next(int64_t count) const {
  return state_->locked([&] { return state_->advice().next(count, state_->excluded); });
}

std::vector<std::vector<int64_t>> Labelling::groups(int64_t count, int64_t size) const {
  return state_->locked([&] { return state_->advice().groups(count, size, state_->excluded); });
}

std::vector<int64_t> Labelling::similar_to(int64_t photo, int64_t count) const {
  return state_->locked([&] {
    if (photo < 0 || photo >= state_->looked_at) return std::vector{photo};
    return state_->advice().nearest(photo, state_->photos_looked_at(), count);
  });
}

std::vector<int64_t> Labelling::labelled_as(const std::string& name) const {
  return state_->locked([&] {
    std::vector<int64_t> photos;
    for (const auto& [photo, row] : state_->answered() | std::views::reverse) {
      if (std::ranges::contains(row->label, name)) photos.push_back(photo);
    }
    return photos;
  });
}

void Labelling::pass_over(const std::vector<int64_t>& photos) {
  state_->locked([&] { state_->excluded.insert_range(photos); });
}

void Labelling::answer(const std::vector<LabelAnswer>& answers) {
  state_->locked([&] {
    const auto cards = state_->cards({std::from_range, answers | std::views::transform(&LabelAnswer::photo)});
    LabelList::Change change;
    for (const auto& [answer, card] : std::views::zip(answers, cards)) {
      const LabelRow* before = state_->row_of(answer.photo);
      const Tags label = spelled_as(state_->first_classes, tags_in(answer.label));
      const auto is_known = [&](const std::string& name) { return std::ranges::contains(state_->first_classes, name); };
      const Tags foreseen = std::ranges::all_of(label, is_known) ? card.suggested : Tags();
      // A photo that has had a label has taught the model, whose suggestion for it then proves nothing.
      const LabelRow row{label, before != nullptr ? before->suggested : foreseen,
                         answer.is_confirmed ? Origin::confirmed : Origin::chosen, state_->list.next_order()};
      const bool needs_row = !row.label.empty() || state_->pile.given.contains(card.path);
      change.emplace_back(card.path, needs_row ? std::optional(row) : std::nullopt);
    }
    state_->commit(std::move(change));
  });
}

void Labelling::rename(const std::string& from, const std::string& to) {
  state_->locked([&] {
    const Tags names = tags_in(to);
    if (names.size() != 1) fail<UsageError>("a class needs a name, with no `;` in it");
    const auto renamed = [&](Tags tags) {
      std::ranges::replace(tags, from, names[0]);
      return tags_in(text_of(tags));
    };
    LabelList::Change change;
    for (const auto& [path, row] : state_->list.rows()) {
      if (std::ranges::contains(row.label, from) || std::ranges::contains(row.suggested, from))
        change.emplace_back(path, LabelRow{renamed(row.label), renamed(row.suggested), row.origin, row.order});
    }
    state_->commit(std::move(change));
    std::ranges::replace(state_->first_classes, from, names[0]);
    state_->first_classes = tidied(state_->first_classes);
  });
}

std::vector<int64_t> Labelling::undo() {
  return state_->locked([&] {
    state_->adviser.reset();
    std::vector<int64_t> photos;
    for (const std::string& path : state_->list.undo()) {
      if (const auto photo = state_->index.find(path); photo != state_->index.end()) photos.push_back(photo->second);
    }
    return photos;
  });
}

}  // namespace vit
