// The cycle bench: takes ringlock_top, with a board's parameters, to the edges of everything that it decides. The
// harness compares every answer with the reference, so these only choose what happens.
#include <algorithm>

#include "harness.h"

namespace ringlock {
namespace {

using Pace = Harness::Pace;

constexpr std::array kSingles{kRegId,      kRegVersion, kRegSource,       kRegBuild,    kRegWindowCycles,
                              kRegScratch, kRegFault,   kRegSampleCycles, kRegDoorbell, kRegReply,
                              kRegHealth,  kRegAlarms,  kRegSampled};
constexpr std::array kOthers{kRegRequest, kRegCount, kRegLowLimit, kRegHighLimit,
                             kRegList,    kRegTurn,  kRegSample,   kRegClaim};

class Bench : public Harness {
 public:
  using Harness::Harness;

  void run() {
    readAll();
    for (uint32_t word = 0; word < kMaxClaims / 2; ++word) write(wordAt(kRegClaim, word), any());
    for (uint32_t word = 0; word < kMaxContenders; ++word) write(wordAt(kRegList, word), 0);
    startUp();
    rounds();
    everySetOfRings();
    accesses();
    largeRounds();
    limits();
    locking();
    resets();
    healthTests();
  }

 private:
  // Time.

  void readAll() {
    for (const uint32_t address : kSingles) read(address);
    for (uint32_t ring = 0; ring < kRings; ++ring) read(wordAt(kRegCount, ring));
  }

  // Goes on to `margin` cycles before the end of the running sample, window or batch.
  void approach(uint32_t length, uint32_t margin) {
    const uint32_t left = length - reference.sieve.cycle % length;
    if (left > margin) skipCycles(left - margin);
  }

  void finish(uint32_t length) {
    // On the way, a time that differs from the end in one bit.
    approach(length, 1 + (1u << below(29)) % length);
    idle(1);
    if (reference.sieve.cycle % length == 0) return;
    approach(length, 1);
    idle(1);
  }

  void sample(uint32_t bits) {
    pace = Pace::kEven;
    oddOnce = bits;
    read(below(4) ? kRegAlarms : below(2) ? kRegHealth : wordAt(kRegSample, below(kKeptSamples)));
    idle(2);
    finish(kSampleCycles);
  }

  void window(const PerRing& counts, uint32_t length = kWindowCycles) {
    pace = Pace::kStill;
    idle(3);
    for (uint32_t ring = 0; ring < kRings; ++ring) skipPeriods(ring, counts[ring] - reference.sieve.running[ring]);
    finish(length);
    read(kRegAlarms);
    read(kRegAlarms);
    pace = Pace::kFree;
  }

  PerRing anyCounts() {
    PerRing counts;
    for (uint32_t& count : counts) count = any();
    return counts;
  }

  void allow(uint32_t rings) {
    for (uint32_t ring = 0; ring < kRings; ++ring) write(wordAt(kRegHighLimit, ring), rings >> ring & 1 ? ~0u : 0);
  }

  void removeLimits() {
    for (uint32_t ring = 0; ring < kRings; ++ring) write(wordAt(kRegLowLimit, ring), 1);
    allow(kAllRings);
  }

  // From a reset, to where every ring passes.
  void startUp() {
    for (uint32_t count = 0; count < 180; ++count) sample(count % 2 ? kAllRings : 0);
    window(anyCounts(), kBatchCycles);
    requireEveryRing();
  }

  void requireEveryRing() const {
    if (reference.sieve.passing() != kAllRings) throw std::runtime_error("the bench did not get its rings to pass");
  }

  // Rounds.

  void ring(uint32_t contenders, uint32_t held, uint32_t claims) {
    write(kRegRequest, kRequestContenders.with(contenders) | kRequestHeld.with(held) | kRequestClaims.with(claims));
    if (below(2)) write(kRegScratch, any());
    // Any other number starts a round, even one that differs in a single bit.
    write(kRegDoorbell, reference.doorbell() ^ (1u << below(8)) ^ any() << 8);
  }

  void collect(uint32_t turns) {
    while (reference.busy()) read(kRegReply);
    read(kRegReply);
    for (uint32_t turn = 0; turn < std::min(turns, kMaxContenders); ++turn) read(wordAt(kRegTurn, turn));
  }

  void round(uint32_t contenders, uint32_t held, uint32_t claims) {
    ring(contenders, held, claims);
    if (below(4) == 0) skipInRound(any());
    collect(contenders);
  }

  void list(uint32_t contender, uint32_t first, uint32_t end) {
    write(wordAt(kRegList, contender), kListFirst.with(first) | kListEnd.with(end));
  }

  // A crowded contest, over slots that differ from one another in a bit or two.
  void contest(uint32_t contenders, uint32_t held, uint32_t start, uint32_t longest) {
    uint32_t end = start;
    for (uint32_t contender = 0; contender < contenders; ++contender) {
      const uint32_t first = end;
      end = std::min(kMaxClaims, first + below(longest + 1));
      list(contender, first, end);
    }
    const uint32_t slot = below(kMaxSlots), exclusive = below(5), spread = below(2);
    const auto claim = [&] { return (slot ^ 1u << below(11) ^ spread << below(11)) * 2 + (below(4) < exclusive); };
    for (uint32_t word = 0; word < (end + 1) / 2; ++word) {
      const bool nearTheLastHold = 2 * word + 4 > held && 2 * word < held + 4;
      if (2 * word + 1 < start && !nearTheLastHold) continue;
      write(wordAt(kRegClaim, word), kClaimEven.with(claim()) | kClaimOdd.with(claim()));
    }
    round(contenders, held, end);
  }

  void rounds() {
    for (uint32_t contenders = 1; contenders <= kMaxContenders; ++contenders) {
      const uint32_t held = below(4);
      contest(contenders, held, held, contenders < 12 ? 6 : 2);
      if (contenders % 4 == 0) sample(below(256));
    }
    list(0, 0, 0);
    for (const uint32_t contenders : {0u, 65u, 66u, 68u, 72u, 80u, 96u, 127u}) round(contenders, 0, 0);
    for (uint32_t bit = 0; bit < 13; ++bit) {
      const uint32_t one = 1u << bit;
      list(0, 0, 0);
      round(1, 0, kMaxClaims + one % kMaxClaims + one / kMaxClaims);
      if (bit < 11) round(1, one, one - 1);
      for (const auto& [first, end] : {std::pair{one, 0u}, {0u, one}, {one, one}, {one, one - 1}}) {
        list(0, first, end);
        round(1, 0, std::min(one - 1, 7u));
      }
    }
  }

  void largeRounds() {
    idle(2);
    requireEveryRing();
    for (uint32_t count = 0; count < 24; ++count) contest(kMaxContenders - below(8), 0, 0, 1);
    for (const uint32_t start : {100u, 250u, 500u, 1000u, 1500u, 2000u, 4000u}) {
      contest(kMaxContenders, start > 2000 ? 2047 : start - below(50), start, 4);
    }
    // Lists as long as the high bits of an index, and lists that are wrong by one there.
    for (uint32_t one = 16; one <= kMaxClaims; one *= 2) {
      list(0, one > 1024 ? one - 2 : 0, one);
      list(1, one - 1, one);
      round(2, 0, one);
      if (one > 1024) continue;
      list(0, one + 1, one);
      round(1, 0, one + 1);
    }
  }

  void everySetOfRings() {
    list(0, 0, 0);
    for (uint32_t rings = 0; rings <= kAllRings; ++rings) {
      allow(rings);
      read(kRegHealth);
      round(1, 0, 0);
      if (rings % 7 == 0) sample(kAllRings);
    }
  }

  // The bus.

  void accesses() {
    std::vector<uint32_t> addresses;
    const auto around = [&](uint32_t address) {
      for (uint32_t bit = 1; bit <= kSpan; bit *= 2) addresses.push_back((address ^ bit) % kSpan);
    };
    std::for_each(kSingles.begin(), kSingles.end(), around);
    std::for_each(kOthers.begin(), kOthers.end(), around);
    for (const uint32_t address : addresses) {
      read(address);
      read(kRegFault);
      write(address, any());
      for (const uint32_t shown : {kRegFault, kRegScratch, kRegDoorbell, kRegAlarms}) read(shown);
      access(Write{address, any(), below(2) ? 15 ^ 1u << below(4) : below(15)}, below(kSpan));
      read(kRegFault);
      collect(0);
      if (below(8) == 0) skipEvents();
      if (below(4) == 0) readAll();
    }
    removeLimits();
    for (uint32_t contender = 0; contender < kMaxContenders; ++contender) list(contender, contender, contender + 9);
    ring(kMaxContenders, 4, 600);
    for (const uint32_t address : addresses) {
      if (address / 4 != kRegDoorbell / 4 || reference.busy()) write(address, any());
      read(kRegFault);
    }
    collect(kMaxContenders);
    removeLimits();
  }

  void resets() {
    for (uint32_t count = 0; count < 24; ++count) {
      // Everything is in use, and the reset may meet the end of a sample or a window.
      for (uint32_t ring = 0; ring < kRings; ++ring) {
        write(wordAt(kRegLowLimit, ring), any());
        write(wordAt(kRegHighLimit, ring), any());
      }
      window(anyCounts());
      for (uint32_t ring = 0; ring < kRings; ++ring) skipPeriods(ring, any());
      skipEvents();
      round(below(128), any(), any());
      write(kRegScratch, any());
      ring(1 + below(64), 0, 100);
      approach(count % 2 ? kBatchCycles : kSampleCycles, 1 + below(4));
      reset();
      readAll();
      write(kRegDoorbell, 1);
      collect(0);
      finish(kWindowCycles);
      readAll();
      for (const uint32_t periods : {0u, 1u, UINT32_MAX}) {
        PerRing counts;
        counts.fill(periods);
        window(counts);
      }
    }
    reset();
  }

  // The sieve.

  void limits() {
    for (uint32_t trial = 0; trial < 48; ++trial) {
      const PerRing counts = anyCounts();
      window(counts);
      readAll();
      for (const auto& [above, under] : {std::pair{1u, 0u}, {0u, 1u}, {0u, 0u}}) {
        for (uint32_t ring = 0; ring < kRings; ++ring) {
          write(wordAt(kRegLowLimit, ring), counts[ring] + above);
          write(wordAt(kRegHighLimit, ring), counts[ring] - under);
        }
        read(kRegAlarms);
      }
    }
  }

  // Every pair of rings, at every difference that is locked, and at each that is one bit away from those.
  void locking() {
    for (uint32_t pairing = 1; pairing < kRings; ++pairing) {
      for (uint32_t near = 0; near <= 2 * kLockMargin; ++near) {
        for (uint32_t bit = 0; bit <= 32; ++bit) {
          PerRing counts = anyCounts();
          for (uint32_t ring = 0; ring < kRings; ++ring) {
            const uint32_t other = ring ^ pairing;
            if (other < ring) counts[ring] = counts[other] + ((near - kLockMargin) ^ (bit < 32 ? 1u << bit : 0));
          }
          window(counts);
        }
      }
    }
  }

  // Batches on either side of each cutoff. Every ring also fails each test alone, and then recovers.
  void healthTests() {
    constexpr uint32_t kMany = kProportionCutoff, kFew = kBatchSamples - kMany, kRun = kRepetitionCutoff;
    struct Batch {
      uint32_t ones, runFrom = 0, runLength = 0;
    };
    // The ones are evenly spread, and a run may take in a sample at either end.
    std::vector<Batch> kinds{{kFew}, {512, 100, kRun}, {512, 900, 124}, {512, 0, 60}};
    kinds.insert(kinds.end(), {{kMany}, {kFew + 1}, {kMany - 1}, {0}, {kBatchSamples}, {300, 500, 400}});
    for (uint32_t less = 0; less < 4; ++less) kinds.insert(kinds.end(), 2, {512, 100 + less % 2, kRun - less});
    for (uint32_t bit = 1; bit < kBatchSamples; bit *= 2) {
      // The nearest counts to the cutoffs at which this bit decides.
      for (const uint32_t cutoff : {kMany, kFew + 1}) {
        kinds.push_back({cutoff & bit ? (cutoff ^ bit) | (bit - 1) : (cutoff | bit) & ~(bit - 1)});
      }
    }
    // The first four kinds go to all rings at once, and the rest to one ring each.
    for (size_t next = 0; next < kinds.size(); next += next < 4 ? 1 : kRings) {
      for (uint32_t index = 0; index < kBatchSamples; ++index) {
        uint32_t bits = 0;
        for (uint32_t ring = 0; ring < kRings; ++ring) {
          const Batch& kind = kinds[next < 4 ? next : (next + ring) % kinds.size()];
          const bool spread = (index + 1) * kind.ones / kBatchSamples != index * kind.ones / kBatchSamples;
          bits |= uint32_t(index - kind.runFrom < kind.runLength ? ring % 2 == 1 : spread) << ring;
        }
        sample(bits);
      }
      readAll();
    }
  }
};

}  // namespace
}  // namespace ringlock

// Takes the number of a mutation, if hdl/mutate built it.
// Exits with 1 at the first difference, and with 2 if the bench itself is at fault.
int main(int argc, char** argv) {
  VerilatedContext context;
  context.threads(1);
  // Whatever has no reset starts as noise.
  context.randReset(2);
  context.randSeed(1);
  try {
    ringlock::Bench bench(context, argc > 1 ? std::optional(uint32_t(std::stoul(argv[1]))) : std::nullopt);
    bench.run();
    std::printf("ok: %lu cycles agree with the reference\n", bench.cycles);
  } catch (const std::exception& error) {
    std::printf("%s\n", error.what());
    return 2;
  }
}
