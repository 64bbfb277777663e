#include "report/audit_page.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "metrics/tag_scorer.h"
#include "report/page.h"

namespace vit {
namespace {

using nlohmann::json;

// These keep the page small enough to mail.
constexpr int64_t kSuspectsShown = 200;
constexpr int64_t kSetsShown = 100;
constexpr int64_t kCopiesShown = 8;

constexpr std::string_view kBody =
#include "audit.html.inc"
    ;

json pictures_of(const AuditFindings& findings, std::ranges::range auto&& paths) {
  std::vector<Source> files;
  for (const std::string& path : paths) files.push_back(findings.samples.at(path).source);
  const auto urls = thumbnails(files, findings.reading);
  json pictures = json::array();
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string& path = files[i].path;
    pictures.push_back({{"picture", urls[i]},
                        {"label", or_no_tags(findings.samples.at(path).label)},
                        {"file", fs::path(path).lexically_proximate(findings.root).string()}});
  }
  return pictures;
}

}  // namespace

std::string describe(const Duplicates& duplicates) {
  return fmt::format("{} duplicates{}{}", duplicates.exact ? "exact" : "near",
                     duplicates.across_classes ? ", in different classes" : "",
                     duplicates.across_splits ? ", across the split" : "");
}

std::string audit_page(const AuditFindings& findings, const std::string& title) {
  const Audit& audit = findings.audit;
  json suspects = pictures_of(
      findings, audit.suspect_labels | std::views::take(kSuspectsShown) | std::views::transform(&SuspectLabel::path));
  for (size_t i = 0; i < suspects.size(); ++i) {
    suspects[i]["suggested"] = or_no_tags(audit.suspect_labels[i].suggested);
    suspects[i]["confidence"] = audit.suspect_labels[i].confidence;
  }
  json data{{"title", title},
            {"images", audit.images},
            {"classes", audit.task == TaskKind::multiclass ? audit.classes : 0},
            {"labels_checked", audit.labels_checked},
            {"suspect_count", audit.suspect_labels.size()},
            {"suspects", suspects},
            {"duplicate_count", audit.duplicates.size()},
            {"duplicates", json::array()},
            {"unreadable", json::array()},
            {"tiny", json::array()}};
  for (const Duplicates& set : audit.duplicates | std::views::take(kSetsShown)) {
    data["duplicates"].push_back({{"kind", describe(set)},
                                  {"harmful", set.across_classes || set.across_splits},
                                  {"files", pictures_of(findings, set.paths | std::views::take(kCopiesShown))}});
  }
  for (const auto& [path, error] : audit.unreadable) data["unreadable"].push_back({{"path", path}, {"error", error}});
  for (const auto& [label, images] : audit.tiny_classes) data["tiny"].push_back({{"label", label}, {"images", images}});
  return render_page(kBody, data);
}

}  // namespace vit
