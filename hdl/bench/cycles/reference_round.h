// What docs/block.md says of a round, down to the clock at which each draw is made.
#pragma once

#include <map>
#include <numeric>
#include <vector>

#include "reference_sieve.h"

namespace ringlock {

struct Memories {
  std::array<uint32_t, kMaxClaims> claims{};
  std::array<uint32_t, kMaxContenders> lists{};
  std::array<std::optional<uint32_t>, kMaxContenders> turns{};
};

class ReferenceRound {
 public:
  // Made in the round's first cycle.
  ReferenceRound(Memories& memories, uint32_t request, bool enoughRings)
      : memories_(memories), claims_(kRequestClaims.of(request)) {
    const uint32_t held = kRequestHeld.of(request), contenders = kRequestContenders.of(request);
    if (contenders == 0 || contenders > kMaxContenders || claims_ > kMaxClaims || held > claims_) {
      outcome_ = kOutcomeBadRequest;
    } else if (!enoughRings) {
      outcome_ = kOutcomeTooFewRings;
    } else {
      pool_.resize(contenders);
      std::iota(pool_.begin(), pool_.end(), 0);
      wait_ = walk(claims_);
      take(0, held, kTurnResult.with(kResultLostToHold));
    }
  }

  uint32_t remaining() const { return uint32_t(pool_.size()); }

  // Each later cycle. Gives the outcome in the last.
  std::optional<uint32_t> clock(uint32_t random) {
    if (wait_ > 0) --wait_;
    else if (pool_.empty()) return outcome_;
    else takeTurn(random);
    return std::nullopt;
  }

 private:
  struct Taken {
    bool exclusive;
    uint32_t loss;
  };

  static uint32_t walk(uint32_t entries) { return 3 * entries + 1; }

  void take(uint32_t first, uint32_t end, uint32_t loss) {
    wait_ += walk(end - first);
    for (uint32_t index = first; index < end; ++index) {
      const uint32_t claim = memories_.claims[index];
      taken_.try_emplace(claim / 2, Taken{false, loss}).first->second.exclusive |= claim % 2 == 1;
    }
  }

  void takeTurn(uint32_t random) {
    uint32_t& place = pool_[random * pool_.size() >> kRandomBits];
    const uint32_t contender = place;
    place = pool_.back();
    pool_.pop_back();

    const uint32_t first = kListFirst.of(memories_.lists[contender]), end = kListEnd.of(memories_.lists[contender]);
    if (first > end || end > claims_) {
      outcome_ = kOutcomeBadRequest;
      pool_.clear();
      wait_ = 2;
      return;
    }
    wait_ = 3;
    memories_.turns[turn_++] = kTurnContender.with(contender) | decide(contender, first, end);
  }

  uint32_t decide(uint32_t contender, uint32_t first, uint32_t end) {
    for (uint32_t index = first; index < end; ++index) {
      const uint32_t claim = memories_.claims[index];
      const auto found = taken_.find(claim / 2);
      if (found == taken_.end() || !(found->second.exclusive || claim % 2 == 1)) continue;
      wait_ += 3 * (index - first + 1);
      return found->second.loss;
    }
    wait_ += walk(end - first);
    take(first, end, kTurnResult.with(kResultLostToRival) | kTurnRival.with(contender));
    return kTurnResult.with(kResultGranted);
  }

  Memories& memories_;
  const uint32_t claims_;
  uint32_t outcome_ = kOutcomeOrdered, wait_ = 0, turn_ = 0;
  std::vector<uint32_t> pool_;
  std::map<uint32_t, Taken> taken_;
};

}  // namespace ringlock
