// Keeps nlohmann::json and the C++ library busy on two threads: streams, strings, maps, exceptions.
#include <algorithm>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

namespace
{

std::mutex log_lock;
std::ofstream log_file("/dev/null");

std::string describe(int round)
{
    std::ostringstream text;
    text << R"({"round": )" << round << R"(, "items": [)";
    for (int i = 0; i < 3; i++)
        text << (i ? "," : "") << R"({"name": "a rather long item name )" << i * round
             << R"(", "price": )" << i / 3.0 << "}";
    text << "]}";
    return text.str();
}

void work()
{
    std::map<std::string, double> prices;
    std::vector<std::function<void(const nlohmann::json &)>> steps = {
        [&](const auto &item) { prices[item["name"]] += item["price"].template get<double>(); },
        [](const auto &item) {
            std::lock_guard<std::mutex> hold(log_lock);
            log_file << item << std::endl;
        },
    };
    for (int round = 0;; round++) {
        auto document = nlohmann::json::parse(describe(round));
        for (const auto &item : document["items"])
            for (const auto &step : steps)
                step(item);
        try {
            if (round % 4 == 3)
                prices.erase(document.at("sold").get<std::string>());
        } catch (const std::exception &error) {
            prices.clear();
        }
        std::this_thread::sleep_for(std::chrono::microseconds(1));
    }
}

} // namespace

int main()
{
    std::thread worker(work);
    work();
}
