#include "serve/serve.h"

#include "serve/http_server.h"
#include "serve/live_model.h"
#include "serve/protocols.h"
#include "serve/signal_watch.h"

namespace vit::serve {
namespace {

constexpr auto kPage =
#include "page.html.inc"
    ;
constexpr auto kScript =
#include "page.js.inc"
    ;

/// What tells nothing of the model: the page, which asks for the key, and what probes ask for, since they have none.
std::optional<Reply> open_reply(const std::string& path) {
  if (path == "/") return page_reply(kPage);
  if (path == "/page.js") return script_reply(kScript);
  if (path == "/health" || path == "/v2/health/ready") return json_reply({{"ready", true}});
  if (path == "/v2/health/live") return json_reply({{"live", true}});
  return std::nullopt;
}

class Application {
 public:
  explicit Application(const ServeOptions& options)
      : min_confidence_(options.min_confidence), model_(options.load, metrics_), workers_(model_.current()->threads()) {
    if (min_confidence_ > 0 && model_.current()->task() == TaskKind::regression)
      throw UsageError("this model gives a number, so it has no use for --min-confidence");
  }

  Site site() {
    return {[this](const Request& request) { return answer(request); },
            [](const std::string& path) { return open_reply(path).has_value(); },
            [this](int status, double seconds) { metrics_.count_reply(status, seconds); }};
  }

 private:
  Reply answer(const Request& request) {
    const Service service(model_.current(), min_confidence_, workers_, metrics_);
    const std::string& path = request.path;
    if (auto reply = request.is_post ? std::nullopt : open_reply(path)) return *std::move(reply);
    if (path == "/v2" || path.starts_with("/v2/")) return answer_open_inference(service, request);
    if (request.is_post && path == "/predict") return answer_as_vit(service, request);
    if (request.is_post && path == "/") return answer_as_hugging_face(service, request);
    if (!request.is_post && path == "/info") return {render(service.model().describe_with_machine(), Format::json)};
    if (!request.is_post && path == "/metrics")
      return {metrics_.text(workers_.waiting()), "text/plain; version=0.0.4; charset=utf-8"};
    refuse(path == "/predict" ? 405 : 404, "to predict, POST a picture to /predict");
  }

  double min_confidence_;
  Metrics metrics_;
  LiveModel model_;
  Workers workers_;
};

}  // namespace

void serve(const ServeOptions& options) {
  require_safe(options.access);
  std::optional<Application> application;
  std::optional<HttpServer> server;
  SignalWatch signals;  // It goes first, since it may be using the server.
  application.emplace(options);
  server.emplace(options.access, options.port, application->site());
  signals.on_signal([&] { server->stop(); });
  options.on_ready(server->address());
  server->run();
}

}  // namespace vit::serve
