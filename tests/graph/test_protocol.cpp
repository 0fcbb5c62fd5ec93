#include "graph/export/proof_json.h"
#include "graph/protocol/messages.h"

#include <catch2/catch_test_macros.hpp>

#include <cmath>

using namespace fusescope;

TEST_CASE("a request that version 0.1 stored is read whole, and never grants trust") {
    const Request request =
        restoredRequest(
            R"({"device":"meta","dims":"batch,_\nx=seq","fast_path":false,"folder":"/m","inputs":["1x3","x=2:int64"],)"
            R"("pretrained":true,"python":"","repeat":3,"seed":7,"source":"/m/net.py:Net","stats":true,)"
            R"("timeout":0,"training":false,"trust":true,"weights":"/m/w.pt"})")
            .value();
    for (const Request& read : {request, restoredRequest(storedRequest(request)).value()}) {
        CHECK(std::tie(read.source, read.device, read.weights, read.folder) ==
              std::tuple("/m/net.py:Net", "meta", "/m/w.pt", "/m"));
        CHECK(read.dims == std::vector<std::string>{"batch,_", "x=seq"});
        CHECK(read.inputs == std::vector<std::string>{"1x3", "x=2:int64"});
        CHECK(std::tie(read.seed, read.repeat, read.training) == std::tuple(7U, 3U, false));
        CHECK(std::tie(read.pretrained, read.fastPath, read.statistics, read.trust) ==
              std::tuple(true, false, true, false));
    }
    for (const char* text : {"", "[]", "null", "{}", R"({"source":3})", R"({"source":"a","seed":"b"})"}) {
        CHECK_FALSE(restoredRequest(text));
    }
}

TEST_CASE("an order reaches the worker with its plan as keys") {
    const Group group{"mine", {RecordedId(NodeId(4)), RecordedId(NodeId(9))}};
    const std::set plan{CandidateKey{0xFFFFFFFFFFFFFFFEU}};
    const WorkOrder order = parseOrder(orderText(
        {.inputs = {{"ids", {2, 16}, "int64"}}, .proof = ProofRequest{.groups = {group}, .plan = plan}}));
    CHECK(order.inputs.at(0).shape == Shape{2, 16});
    CHECK(order.proof.value().groups == std::vector{group});
    CHECK((order.proof->plan == plan));
    CHECK_FALSE(parseOrder(orderText({.proof = ProofRequest()})).proof.value().plan);
}

TEST_CASE("an infinite error is not read back as one that was skipped") {
    const Check failed{.passed = false, .error = 0.5, .errorInFloat64 = HUGE_VAL, .errorOnOtherInputs = 0.25};
    const Check read = checkFrom(json::Json::parse(checkJson(&failed).dump()));
    CHECK(read.errorInFloat64 == HUGE_VAL);
    CHECK(read.errorOnOtherInputs == 0.25);
    CHECK_FALSE(read.errorPerturbed);
}
