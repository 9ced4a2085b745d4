// A compiler pass that does its own greedy merging, and asks the service only what each merge would gain.
//
//     greedy_pass http://127.0.0.1:8000 graph.json
//
// It prints its groups. With no service it leaves the graph unfused, and still succeeds.

#include <cstdlib>
#include <fstream>
#include <fusecost/client.hpp>
#include <iostream>
#include <map>
#include <set>

using fusecost::Json;
using fusecost::Names;
using Pair = std::pair<std::size_t, std::size_t>;

class GreedyPass {
 public:
  explicit GreedyPass(const Json& document) : graph_(document) {
    std::map<std::string, std::size_t> writer;
    for (const Json& node : document.at("nodes")) {
      for (const Json& tensor : node.at("outputs")) writer[tensor] = groups_.size();
      group_of_.push_back(groups_.size());
      groups_.push_back({node.at("name").get<std::string>()});
    }
    writer.erase("");
    for (std::size_t reader = 0; reader < groups_.size(); ++reader) {
      for (const std::string& tensor : document["nodes"][reader].value("inputs", Names{})) {
        if (writer.count(tensor)) edges_.emplace_back(writer[tensor], reader);
      }
    }
  }

  void run(fusecost::Client& client) {
    look_through_views(client);
    while (merge_best(client)) {
    }
  }

  std::vector<Names> groups() const {
    std::vector<Names> found;
    std::copy_if(groups_.begin(), groups_.end(), std::back_inserter(found), [](auto& group) { return !group.empty(); });
    return found;
  }

  // Every node alone takes `baseline_us`.
  fusecost::Score total(fusecost::Client& client) {
    return client.score(graph_, {fusecost::partition(groups())}).at(0);
  }

 private:
  // A free view does no work, so the service calls a group of it empty. Its readers count as its producer's.
  void look_through_views(fusecost::Client& client) {
    std::vector<Json> alone;
    for (const Names& nodes : groups_) alone.push_back(fusecost::group(nodes));
    const auto scores = client.score(graph_, alone);
    for (std::size_t view = 0; view < scores.size(); ++view) {
      if (scores[view].reason_code != "empty") continue;
      groups_[view].clear();
      const auto source = std::find_if(edges_.begin(), edges_.end(), [&](Pair edge) { return edge.second == view; });
      for (Pair& edge : edges_) edge.first = edge.first == view && source != edges_.end() ? source->first : edge.first;
    }
  }

  bool merge_best(fusecost::Client& client) {
    score_new_pairs(client);
    std::vector<std::pair<double, Pair>> ranked;
    for (const auto& [pair, gain] : gains_) {
      if (gain > 0) ranked.emplace_back(-gain, pair);
    }
    std::sort(ranked.begin(), ranked.end());
    for (const auto& [loss, pair] : ranked) {
      if (!closes_cycle(pair)) return merge(pair), true;
    }
    return false;
  }

  void score_new_pairs(fusecost::Client& client) {
    std::vector<Pair> pairs;
    std::vector<Json> candidates;
    for (const auto& [producer, reader] : edges_) {
      const Pair pair{group_of_[producer], group_of_[reader]};
      const bool is_pair = pair.first != pair.second && !groups_[pair.first].empty() && !groups_[pair.second].empty();
      if (is_pair && gains_.emplace(pair, 0).second) {
        pairs.push_back(pair);
        candidates.push_back(fusecost::merge(groups_[pair.first], groups_[pair.second]));
      }
    }
    const auto scores = client.score(graph_, candidates);
    for (std::size_t at = 0; at < pairs.size(); ++at) gains_[pairs[at]] = scores.at(at).gain_us;
  }

  // The service sees cycles through nodes. Those through the pass's other groups are for the pass to find.
  bool closes_cycle(Pair pair) const {
    std::multimap<std::size_t, std::size_t> readers;
    for (const auto& [producer, reader] : edges_) readers.emplace(group_of_[producer], group_of_[reader]);
    std::set<std::size_t> reached{pair.first};
    for (std::vector<std::size_t> pending{pair.first}; !pending.empty();) {
      const std::size_t group = pending.back();
      pending.pop_back();
      for (auto [edge, end] = readers.equal_range(group); edge != end; ++edge) {
        if (edge->second == pair.second && group != pair.first) return true;
        if (edge->second != pair.second && reached.insert(edge->second).second) pending.push_back(edge->second);
      }
    }
    return false;
  }

  void merge(Pair pair) {
    const auto [kept, absorbed] = pair;
    groups_[kept].insert(groups_[kept].end(), groups_[absorbed].begin(), groups_[absorbed].end());
    groups_[absorbed].clear();
    std::replace(group_of_.begin(), group_of_.end(), absorbed, kept);
    const std::set<std::size_t> changed{kept, absorbed};
    for (auto each = gains_.begin(); each != gains_.end();) {
      const bool is_outdated = changed.count(each->first.first) || changed.count(each->first.second);
      each = is_outdated ? gains_.erase(each) : std::next(each);
    }
  }

  fusecost::Graph graph_;
  std::vector<Names> groups_;
  std::vector<std::size_t> group_of_;  // by node
  std::vector<Pair> edges_;
  std::map<Pair, double> gains_;
};

int main(int count, char** arguments) {
  if (count != 3) return std::cerr << "usage: greedy_pass URL GRAPH.json\n", 2;
  try {
    std::ifstream file(arguments[2]);
    GreedyPass pass(Json::parse(file));
    fusecost::Settings settings;
    if (const char* token = std::getenv("FUSECOST_TOKEN")) settings.token = token;
    fusecost::Client client(arguments[1], settings);
    Json result;
    try {
      pass.run(client);
      const fusecost::Score total = pass.total(client);
      result = {{"time_us", total.time_us}, {"baseline_us", total.baseline_us}};
    } catch (const fusecost::Unavailable& error) {
      std::cerr << "going on without the cost model: " << error.what() << '\n';
    }
    result["groups"] = pass.groups();
    std::cout << result << '\n';
  } catch (const std::exception& error) {
    return std::cerr << error.what() << '\n', 2;
  }
}
