#include "serve/metrics.h"

#include <fmt/format.h>

namespace vit::serve {

void Metrics::count_reply(int status, double seconds) {
  const std::scoped_lock lock(mutex_);
  ++replies_[std::to_string(status)];
  ++all_replies_;
  seconds_ += seconds;
  for (size_t i = 0; i < kBounds.size(); ++i) within_bound_.at(i) += seconds <= kBounds.at(i) ? 1 : 0;
}

void Metrics::count_picture(const std::string& outcome) {
  const std::scoped_lock lock(mutex_);
  ++pictures_[outcome];
}

void Metrics::count_reload(bool succeeded) {
  const std::scoped_lock lock(mutex_);
  ++reloads_[succeeded ? "loaded" : "refused"];
}

std::string Metrics::text(size_t pictures_waiting) const {
  const std::scoped_lock lock(mutex_);
  std::string text;
  const auto declare = [&](const char* name, const char* type, const char* help) {
    text += fmt::format("# HELP {0} {2}\n# TYPE {0} {1}\n", name, type, help);
  };
  const auto add_counter = [&](const char* name, const char* label, const Counts& counts, const char* help) {
    declare(name, "counter", help);
    for (const auto& [value, count] : counts) text += fmt::format("{}{{{}=\"{}\"}} {}\n", name, label, value, count);
  };
  add_counter("vit_requests_total", "status", replies_, "Requests that have had a reply.");
  add_counter("vit_pictures_total", "outcome", pictures_, "Pictures that were answered, unfamiliar or unreadable.");
  add_counter("vit_model_reloads_total", "outcome", reloads_, "Times that the model's file was replaced.");
  declare("vit_pictures_waiting", "gauge", "Pictures that no core has taken yet.");
  text += fmt::format("vit_pictures_waiting {}\n", pictures_waiting);
  declare("vit_request_seconds", "histogram", "From a request's first line to its reply.");
  for (size_t i = 0; i < kBounds.size(); ++i)
    text += fmt::format("vit_request_seconds_bucket{{le=\"{}\"}} {}\n", kBounds.at(i), within_bound_.at(i));
  return text + fmt::format(
                    "vit_request_seconds_bucket{{le=\"+Inf\"}} {0}\nvit_request_seconds_sum {1}\n"
                    "vit_request_seconds_count {0}\n",
                    all_replies_, seconds_);
}

}  // namespace vit::serve
