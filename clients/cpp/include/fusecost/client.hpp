// A client of the fusecost service, for a compiler. One Client serves one thread.
#pragma once

#include <httplib.h>

#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace fusecost {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

struct Error : std::runtime_error {
  Error(const std::string& detail, int status_ = 0, std::string type_ = "")
      : std::runtime_error(detail), status(status_), type(std::move(type_)) {}
  int status;        // 0 if no answer came
  std::string type;  // of the problem, such as "urn:fusecost:unknown-model"
};

// The service is down, slow or failing. The compiler should go on with its own plan.
struct Unavailable : Error {
  using Error::Error;
};

// The request is at fault.
struct Refused : Error {
  using Error::Error;
};

struct Settings {
  std::string model;  // a name or a digest; empty for the service's default
  std::string token;
  std::chrono::milliseconds timeout{30000};  // of each attempt to connect, write or read
  int retries = 2;
};

// A graph in any JSON form that the service reads. It is uploaded when first used, and again whenever that is needed.
// For an ONNX model, `fusecost convert MODEL.onnx -o GRAPH.json` writes one without the weights.
class Graph {
 public:
  explicit Graph(Json document) : document_(std::move(document)) {}
  const Json& document() const { return document_; }

 private:
  friend class Client;
  Json document_;
  std::string id_;
};

inline Json group(const Names& nodes) { return {{"nodes", nodes}}; }
inline Json merge(const Names& left, const Names& right) { return {{"left", left}, {"right", right}}; }
inline Json partition(const std::vector<Names>& groups) { return {{"groups", groups}}; }

// Rows for `send_timings`.
inline Json timing(const Names& nodes, double time_us) { return {{"nodes", nodes}, {"time_us", time_us}}; }
inline Json refusal(const Names& nodes, const std::string& why) { return {{"nodes", nodes}, {"refused", why}}; }

struct Receipt {
  int stored = 0;
  bool repeated = false;
  Names rejected;  // each a row's place, and why
};

struct Score {
  bool legal = false;
  std::string reason_code, reason;  // if it is not legal; its numbers are then 0
  double time_us = 0, baseline_us = 0, gain_us = 0, p_gain = 0, low_us = 0, high_us = 0;
  std::string basis;
};

struct PlannedGroup {
  Names nodes, recomputed;
  double time_us = 0;
  Names inputs, outputs;  // tensors
};

struct Plan {
  std::vector<PlannedGroup> groups;  // in an order in which they can run
  double time_us = 0, baseline_us = 0;
  Names warnings;
};

class Client {
 public:
  explicit Client(const std::string& url, Settings settings = {}) : http_(url), settings_(std::move(settings)) {
    if (!http_.is_valid()) throw Refused("cannot use the URL " + url);
    http_.set_connection_timeout(settings_.timeout);
    http_.set_read_timeout(settings_.timeout);
    http_.set_write_timeout(settings_.timeout);
    http_.set_keep_alive(true);
    http_.set_tcp_nodelay(true);
    if (!settings_.token.empty()) http_.set_bearer_token_auth(settings_.token.c_str());
  }

  // The model that gave the first answer. Later requests ask for it, so that one compile never mixes two models.
  const std::string& digest() const { return digest_; }

  std::vector<Score> score(Graph& graph, const std::vector<Json>& candidates, const Json& options = Json::object()) {
    return read(ask("/v1/score", graph, {{"candidates", candidates}, {"options", options}}), [](const Json& answer) {
      std::vector<Score> scores;
      for (const Json& each : answer.at("scores")) {
        if (each.at("legal").get<bool>()) {
          scores.push_back({true, "", "", each.at("time_us"), each.at("baseline_us"), each.at("gain_us"),
                            each.at("p_gain"), each.at("low_us"), each.at("high_us"), each.at("basis")});
        } else {
          Score& illegal = scores.emplace_back();
          each.at("reason").at("code").get_to(illegal.reason_code);
          each.at("reason").at("message").get_to(illegal.reason);
        }
      }
      return scores;
    });
  }

  Plan plan(Graph& graph, const Json& options = Json::object()) {
    return read(ask("/v1/plan", graph, {{"options", options}}), [](const Json& answer) {
      Plan plan{{}, answer.at("time_us"), answer.at("baseline_us"), answer.at("warnings").get<Names>()};
      for (const Json& each : answer.at("groups")) {
        plan.groups.push_back({each.at("nodes").get<Names>(), each.at("recomputed").get<Names>(), each.at("time_us"),
                               each.value("inputs", Names{}), each.value("outputs", Names{})});
      }
      return plan;
    });
  }

  // `more` may hold `target`, `family`, `pairs` and `id`. Trying again never stores a row twice.
  Receipt send_timings(const std::string& dataset, Graph& graph, const std::vector<Json>& timings,
                       Json more = Json::object()) {
    more["dataset"] = dataset;
    more["timings"] = timings;
    if (!settings_.model.empty()) more["model"] = settings_.model;
    if (!more.contains("id")) more["id"] = random_id();
    return read(about("/v1/timings", graph, std::move(more)), [](const Json& answer) {
      Receipt receipt{answer.at("stored"), answer.at("repeated"), {}};
      for (const Json& each : answer.at("rejected")) {
        receipt.rejected.push_back(each.at("at").get<std::string>() + ": " + each.at("why").get<std::string>());
      }
      return receipt;
    });
  }

 private:
  static std::string random_id() {
    std::random_device device;
    std::string id;
    for (int part = 0; part < 4; ++part) id += std::to_string(device()) + "-";
    return id;
  }

  template <class Reader>
  static auto read(const Json& answer, Reader reader) -> decltype(reader(answer)) {
    try {
      return reader(answer);
    } catch (const Json::exception& error) {
      throw Unavailable(std::string("the answer is not fusecost's: ") + error.what());
    }
  }

  Json ask(const char* route, Graph& graph, Json request) {
    if (const std::string& model = digest_.empty() ? settings_.model : digest_; !model.empty())
      request["model"] = model;
    Json answer = about(route, graph, std::move(request));
    digest_ = read(answer, [](const Json& each) { return each.at("model").at("digest").get<std::string>(); });
    return answer;
  }

  Json about(const char* route, Graph& graph, Json request) {
    if (graph.id_.empty()) {
      graph.id_ =
          read(post("/v1/graphs", graph.document_), [](const Json& id) { return id.at("id").get<std::string>(); });
    }
    request["graph_id"] = graph.id_;
    try {
      return post(route, request);
    } catch (const Refused& error) {
      if (error.type != "urn:fusecost:unknown-graph") throw;
      request.erase("graph_id");  // another replica answered. Sent within the request, the graph reaches the right one
      request["graph"] = graph.document_;
      return post(route, request);
    }
  }

  // Every request is safe to repeat. One that was too slow is not repeated, as it would be again.
  Json post(const char* route, const Json& request) {
    const std::string body = request.dump(-1, ' ', false, Json::error_handler_t::replace);
    for (int attempt = 0;; ++attempt) {
      const auto start = std::chrono::steady_clock::now();
      try {
        return post_once(route, body);
      } catch (const Unavailable& error) {
        const bool was_slow = std::chrono::steady_clock::now() - start >= settings_.timeout;
        if (attempt >= settings_.retries || was_slow || error.type == "urn:fusecost:out-of-time") throw;
        std::this_thread::sleep_for(
            std::chrono::milliseconds((error.status == 503 ? 500 : 100) << std::min(attempt, 2)));
      }
    }
  }

  Json post_once(const char* route, const std::string& body) {
    const auto response = http_.Post(route, body, "application/json");
    if (!response) throw Unavailable("no answer from the service: " + httplib::to_string(response.error()));
    const int status = response->status;
    Json answer = Json::parse(response->body, nullptr, false);
    if (status == 200 && answer.is_object()) return answer;
    if (!answer.is_object() || !answer["detail"].is_string() || !answer["type"].is_string()) {
      throw Unavailable("the service answered with status " + std::to_string(status), status);
    }
    const std::string detail = answer["detail"], type = answer["type"];
    const bool is_our_fault = status >= 400 && status < 500 && status != 408;  // that is a slow link, or a shutdown
    if (is_our_fault) throw Refused(detail, status, type);
    throw Unavailable(detail, status, type);
  }

  httplib::Client http_;
  Settings settings_;
  std::string digest_;
};

}  // namespace fusecost
