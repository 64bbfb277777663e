#pragma once

#include <memory>
#include <optional>

#include "vit/error.h"
#include "vit/options.h"

namespace vit {

struct LabelOptions {
  /// `data.path` is the photos. With no file, `default.yaml`, whose backbone compares them.
  ConfigOptions config;
  std::string labels = "labels.csv";  ///< The list that holds the answers.
  std::vector<std::string> classes;   ///< To offer from the start.
  bool unlabelled = false;            ///< Whatever the photos' folders or list say.
  RuntimeOptions runtime;
  ProgressCallback on_progress;
  LogCallback on_log;
  bool guess = false;  ///< Starts the suggestions off with `data.guesser`'s guesses from the names of `classes`.
};

/// One class, or several tags.
using Tags = std::vector<std::string>;

/// A photo, as it is shown to whoever labels it.
struct Card {
  int64_t photo = 0;
  std::string path;
  Tags label;      ///< Empty if it has none yet.
  Tags suggested;  ///< Empty until there are two classes.
  Tags likeliest;  ///< Up to nine classes.
};

struct LabelAnswer {
  int64_t photo = 0;
  std::string label;          ///< With `;` between tags; empty to take the label away.
  bool is_confirmed = false;  ///< A suggestion that was let stand, among others.
};

struct LabellingStatus {
  int64_t photos = 0;
  int64_t looked_at = 0;  ///< Those whose features have been computed, or have failed.
  int64_t labelled = 0;
  std::vector<std::pair<std::string, int64_t>> classes;  ///< With their photos, in the order of their first use.
  bool has_tags = false;
  /// Of the last fifty answers that the model had a suggestion for, and how many of those it had right.
  int64_t foreseen = 0;
  int64_t foreseen_rightly = 0;
  bool has_settled = false;  ///< The last fifty answers have changed hardly any suggestion.
  bool can_undo = false;
  bool came_labelled = false;
  int64_t guessed = 0;  ///< Photos that the image-text model has been asked about.
  bool is_guessing = false;
};

/// Photos that are being labelled. It learns from each answer what to ask next, and changes no photo. Its methods are
/// safe to call from several threads at once.
class VIT_API Labelling {
 public:
  explicit Labelling(const LabelOptions& options);
  Labelling(const Labelling&) = delete;
  Labelling& operator=(const Labelling&) = delete;
  ~Labelling();

  /// Computes the features of some more photos, and makes some more guesses, from one thread at a time. Returns false
  /// once nothing is left. The other methods go by what has been done.
  bool look_further();
  /// As in status(), but quicker.
  int64_t looked_at() const;

  LabellingStatus status() const;
  std::vector<Card> cards(const std::vector<int64_t>& photos) const;
  std::optional<int64_t> photo_at(const std::string& path) const;
  /// A JPEG with no side longer than `side`. Throws Error if the photo cannot be read.
  std::string picture(int64_t photo, int64_t side) const;

  /// The unlabelled photos that are most worth asking about.
  std::vector<int64_t> next(int64_t count) const;
  /// Groups of unlabelled photos that are alike, and unlike those that have labels.
  std::vector<std::vector<int64_t>> groups(int64_t count, int64_t size) const;
  /// Itself first.
  std::vector<int64_t> similar_to(int64_t photo, int64_t count) const;
  /// The last to be labelled first.
  std::vector<int64_t> labelled_as(const std::string& name) const;
  /// Leaves these out of next() and groups() from now on.
  void pass_over(const std::vector<int64_t>& photos);

  // Each of these is in the list when it returns.
  void answer(const std::vector<LabelAnswer>& answers);
  /// To the name of another class, it merges the two.
  void rename(const std::string& from, const std::string& to);
  /// Returns the photos that it has changed.
  std::vector<int64_t> undo();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace vit
