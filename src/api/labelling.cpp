#include "vit/labelling.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <ranges>

#include "api/backbone.h"
#include "api/guard.h"
#include "api/guessing.h"
#include "api/logging.h"
#include "base/text.h"
#include "config/config.h"
#include "image/decode.h"
#include "image/encode.h"
#include "label/real_path.h"

namespace vit {
namespace {

constexpr int64_t kRecentAnswers = 50;
constexpr int64_t kPhotosPerThreadAtOnce = 24;
/// Guesses only have to start the head off. They begin once there are so many photos to choose from.
constexpr int64_t kGuessesPerClass = 8;
constexpr int64_t kFewestGuesses = 32;
constexpr int64_t kGuessesPerThreadAtOnce = 4;
constexpr int64_t kPhotosBeforeGuessing = 96;

ConfigOptions with_recipe(ConfigOptions options) {
  if (options.file.empty()) options.file = "default.yaml";
  return options;
}

DataSettings data_of(const LabelOptions& options) {
  if (options.guess && options.classes.empty())
    fail<UsageError>("--guess needs the names to guess from, as in --classes cat,dog");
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

LoadOptions loading_for(const LabelOptions& options) {
  return {"", with_recipe(options.config), options.runtime, options.on_progress, options.on_log};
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
        backbone(open_backbone(loading_for(options))),
        raw(std::ssize(pile.photos), backbone.feature_count()) {
    if (options.guess) {
      guesser = open_guesser(loading_for(options), data, first_classes);
      guesses_left = std::max(kFewestGuesses, kGuessesPerClass * std::ssize(first_classes));
    }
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

  LabelledPhotos answered() const {
    LabelledPhotos rows;
    for (const auto* row : list.ordered()) {
      const auto found = index.find(row->first);
      if (found != index.end() && !row->second.label.empty()) rows.emplace_back(found->second, &row->second);
    }
    return rows;
  }

  std::vector<int64_t> photos_looked_at() const { return {std::from_range, std::views::iota(int64_t{0}, looked_at)}; }

  void update_features() {
    if (features.count() == looked_at) return;
    adviser.reset();
    features = comparable(raw, looked_at);
  }

  const Adviser& advice() {
    update_features();
    if (!adviser) {
      const LabelledPhotos answers = answered();
      const std::vector<Guess> confident = confident_among(guesses);
      adviser.emplace(features, answers, first_classes, standing_guesses(confident, answers));
    }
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

  void look_at_more() {
    const Range photos{looked_at, std::min(kPhotosPerThreadAtOnce * backbone.threads(), raw.count() - looked_at)};
    const std::vector<Embedding> embeddings = embed_photos(backbone, pile, photos);
    const std::scoped_lock lock(mutex);
    for (const auto& [own, error] : embeddings) {
      const int64_t photo = looked_at++;
      std::ranges::copy(own, raw[photo].begin());
      if (error.empty()) continue;
      excluded.insert(photo);
      log.warn("cannot read {}: {}", source(photo).path, error);
    }
  }

  void guess_more(const Classifier& model) {
    const std::vector<int64_t> photos = locked([&] {
      update_features();
      return next_to_guess(features, guesses, std::min(guesses_left, kGuessesPerThreadAtOnce * model.threads()),
                           excluded);
    });
    const std::vector<Guess> more = guess_photos(model, pile, photos);
    const std::scoped_lock lock(mutex);
    for (Guess guess : more) {
      if (const auto name = new_names.find(guess.row.label[0]); name != new_names.end())
        guess.row.label = {name->second};
      guesses.push_back(std::move(guess));
    }
    guesses_left = more.empty() ? 0 : guesses_left - std::ssize(photos);
    adviser.reset();
  }

  /// For the guesses so far, and those to come.
  void rename_guesses(const std::string& from, const std::string& to) {
    for (Guess& guess : guesses) std::ranges::replace(guess.row.label, from, to);
    for (std::string& name : new_names | std::views::values) name = name == from ? to : name;
    new_names.emplace(from, to);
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
  std::optional<Classifier> guesser;  // Until it has made its guesses.

  std::mutex mutex;
  Points raw;
  int64_t looked_at = 0;
  std::set<int64_t> excluded;  // Passed over, or unreadable.
  Points features;
  std::optional<Adviser> adviser;
  std::vector<Guess> guesses;
  int64_t guesses_left = 0;
  std::map<std::string, std::string> new_names;
};

Labelling::Labelling(const LabelOptions& options) : state_(guarded([&] { return std::make_unique<State>(options); })) {}

Labelling::~Labelling() = default;

bool Labelling::look_further() {
  State& state = *state_;
  if (state.looked_at < state.raw.count()) state.look_at_more();
  if (state.guesser && state.looked_at >= std::min(kPhotosBeforeGuessing, state.raw.count()))
    state.guess_more(*state.guesser);
  if (state.guesses_left == 0) state.guesser.reset();
  return state.looked_at < state.raw.count() || state.guesser;
}

int64_t Labelling::looked_at() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->looked_at;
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
                           .came_labelled = !state_->pile.given.empty(),
                           .guessed = std::ssize(state_->guesses),
                           .is_guessing = state_->guesses_left > 0};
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
    state_->rename_guesses(from, names[0]);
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
