#include "serve/label_site.h"

#include <openssl/crypto.h>

#include <charconv>
#include <random>
#include <ranges>

#include "serve/http_server.h"
#include "serve/signal_watch.h"
#include "vit/audit.h"
#include "vit/text.h"

namespace vit::serve {
namespace {

constexpr auto kPage =
#include "label.html.inc"
    ;
constexpr auto kScript =
#include "label.js.inc"
    ;

constexpr int64_t kScreenful = 20;
constexpr int64_t kGroups = 6;
constexpr int64_t kGroupSize = 7;
constexpr int64_t kMostShown = 60;
constexpr int64_t kThumbnailSide = 320;
constexpr int64_t kEnlargedSide = 1600;

using Photos = std::vector<int64_t>;

/// Photos that are shown together.
struct Section {
  std::string title;
  Photos photos;
};

std::string new_secret() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

class LabelSite {
 public:
  explicit LabelSite(const LabelSiteOptions& options) : options_(&options), labelling_(options.labelling) {
    labelling_.look_further();
    background_ = std::jthread([this](const std::stop_token& stop) { work_behind(stop); });
  }

  const std::string& root() const { return root_; }
  LabellingStatus status() const { return labelling_.status(); }

  Reply answer(const Request& request) {
    // Other users of this machine can reach the port, but not the terminal that shows the address.
    if (request.path.size() < root_.size() || CRYPTO_memcmp(request.path.data(), root_.data(), root_.size()) != 0)
      refuse(403, "open the whole address that `vit label` has printed");
    const std::string name = request.path.substr(root_.size());
    try {
      return request.is_post ? json_reply(act(name, parse_object(request.body))) : file(name);
    } catch (const UsageError& error) {
      refuse(400, "{}", error.what());
    }
  }

 private:
  void work_behind(const std::stop_token& stop) {
    const LabelOptions& options = options_->labelling;
    try {
      if (labelling_.status().came_labelled) {
        const auto on_progress = [&](const Progress&) {
          if (stop.stop_requested()) throw Stopped("stopped");
        };
        find_what_to_review(audit({options.config, options.runtime, "", on_progress, [](auto, const auto&) {}}));
      }
    } catch (const Error& error) {
      if (!stop.stop_requested()) options.on_log(LogLevel::warning, printable(error.what()));
    }
    is_reviewed_ = true;
    try {
      while (!stop.stop_requested() && labelling_.look_further()) continue;
    } catch (const Error& error) {
      options.on_log(LogLevel::warning, printable(error.what()));
    }
  }

  void find_what_to_review(const Audit& audit) {
    const auto add = [&](const std::string& title, const std::vector<std::string>& paths) {
      Section section{title};
      for (const std::string& path : paths) {
        if (const auto photo = labelling_.photo_at(path)) section.photos.push_back(*photo);
      }
      if (!section.photos.empty()) to_review_.push_back(std::move(section));
    };
    for (const Duplicates& set : audit.duplicates) {
      if (set.across_classes) add("The same picture, in different classes", set.paths);
    }
    for (const SuspectLabel& suspect : audit.suspect_labels) {
      add("Labels that may be wrong", {suspect.path});
      if (const auto photo = labelling_.photo_at(suspect.path)) audit_says_[*photo] = suspect.suggested;
    }
    for (const Duplicates& set : audit.duplicates) {
      if (!set.across_classes) add("Copies of one picture", set.paths);
    }
  }

  Reply file(const std::string& name) const {
    if (name.empty()) return page_reply(kPage);
    if (name == "label.js") return script_reply(kScript);
    const size_t slash = name.find('/');
    const std::string kind = name.substr(0, slash);
    int64_t photo = -1;
    std::from_chars(name.data() + slash + 1, name.data() + name.size(), photo);
    if (kind != "small" && kind != "large") refuse(404, "there is no such page");
    return {labelling_.picture(photo, kind == "small" ? kThumbnailSide : kEnlargedSide), "image/jpeg"};
  }

  /// Whatever is asked, the reply has the status, and the cards of the photos that are on the screen.
  Json act(const std::string& action, const Json& asked) {
    Json reply;
    auto shown = asked.value("shown", Photos());
    if (action == "show") {
      labelling_.pass_over(asked.value("passed", Photos()));
      shown.clear();
      reply["sections"] = Json::array();
      for (const auto& [title, photos] : sections(asked)) {
        reply["sections"].push_back({{"title", title}, {"photos", photos}});
        shown.append_range(photos);
      }
    } else if (action == "answer") {
      std::vector<LabelAnswer> answers;
      for (const Json& each : asked.at("answers"))
        answers.push_back({each.at("photo"), each.at("label"), each.value("confirmed", false)});
      labelling_.answer(answers);
    } else if (action == "rename") {
      labelling_.rename(asked.at("from"), asked.at("to"));
    } else if (action == "undo") {
      const Photos undone = labelling_.undo();
      reply["undone"] = Photos(std::from_range, undone | std::views::take(kMostShown));
    } else if (action != "status" && action != "cards") {
      refuse(404, "there is no such action");
    }
    reply["cards"] = cards_json(shown);
    reply["status"] = status_json();
    return reply;
  }

  std::vector<Section> sections(const Json& asked) const {
    const std::string view = asked.at("view");
    if (view == "next") return {{"", labelling_.next(kScreenful)}};
    if (view == "similar") return {{"", labelling_.similar_to(asked.at("photo"), kMostShown)}};
    if (view == "these") return {{"", asked.at("photos")}};
    std::vector<Section> all;
    if (view == "groups") {
      for (const Photos& group : labelling_.groups(kGroups, kGroupSize)) all.push_back({"", group});
      return all;
    }
    if (view == "class") {
      for (const int64_t photo : labelling_.labelled_as(asked.at("name"))) all.push_back({"", {photo}});
    }
    if (view == "review" && is_reviewed_) all = to_review_;
    return page_of(all, asked.value("page", size_t{0}));
  }

  /// Single photos under one title are shown together.
  static std::vector<Section> page_of(const std::vector<Section>& all, size_t page) {
    std::vector<Section> shown;
    for (size_t i = page * kScreenful; i < all.size() && i < (page + 1) * kScreenful; ++i) {
      const bool joins = !shown.empty() && all[i].photos.size() == 1 && all[i - 1].photos.size() == 1 &&
                         all[i].title == all[i - 1].title;
      if (!joins) shown.push_back({all[i].title});
      shown.back().photos.append_range(all[i].photos);
    }
    return shown;
  }

  Json cards_json(const Photos& photos) const {
    Json cards = Json::array();
    for (const Card& card : labelling_.cards(photos)) {
      cards.push_back({{"photo", card.photo},
                       {"path", card.path},
                       {"label", card.label},
                       {"suggested", card.suggested},
                       {"likeliest", card.likeliest}});
      if (is_reviewed_ && audit_says_.contains(card.photo)) cards.back()["doubt"] = audit_says_.at(card.photo);
    }
    return cards;
  }

  Json status_json() const {
    const LabellingStatus status = labelling_.status();
    return {{"photos", status.photos},
            {"lookedAt", status.looked_at},
            {"labelled", status.labelled},
            {"classes", status.classes},
            {"foreseen", status.foreseen},
            {"foreseenRightly", status.foreseen_rightly},
            {"hasSettled", status.has_settled},
            {"canUndo", status.can_undo},
            {"cameLabelled", status.came_labelled},
            {"guessed", status.guessed},
            {"isGuessing", status.is_guessing},
            {"isReviewed", is_reviewed_.load()},
            {"commands", options_->next_commands(status.has_tags)}};
  }

  const LabelSiteOptions* options_;
  std::string root_ = "/" + new_secret() + "/";
  Labelling labelling_;
  // These two are written before the third is set, and read only after.
  std::vector<Section> to_review_;
  std::map<int64_t, std::string> audit_says_;
  std::atomic<bool> is_reviewed_ = false;
  std::jthread background_;
};

}  // namespace

LabellingStatus serve_labelling(const LabelSiteOptions& options) {
  std::optional<LabelSite> site;
  std::optional<HttpServer> server;
  SignalWatch signals;  // It goes first, since it may be using the server.
  site.emplace(options);
  const Site routes{[&](const Request& request) { return site->answer(request); },
                    [](const std::string&) { return true; }, [](int, double) {}};
  server.emplace(Access{"127.0.0.1"}, options.port, routes);
  signals.on_signal([&] { server->stop(); });
  options.on_ready(server->address() + site->root());
  server->run();
  return site->status();
}

}  // namespace vit::serve
