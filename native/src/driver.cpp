#include "driver.h"

#include <algorithm>
#include <atomic>
#include <bitset>
#include <sstream>

namespace ringlock {
namespace {

template <typename... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::runtime_error(message.str());
}

uint32_t countClaims(const Contest& contest) {
  if (contest.contenders == 0 || contest.contenders > kMaxContenders) {
    fail("a round takes 1 to ", kMaxContenders, " contenders, not ", contest.contenders);
  }
  uint64_t claims = contest.held;
  for (uint32_t index = 0; index < contest.contenders; ++index) claims += contest.lengths[index];
  if (claims > kMaxClaims) fail("a round takes up to ", kMaxClaims, " claims, not ", claims);
  if (contest.held > kMaxSlots) fail("a round takes up to ", kMaxSlots, " held slots, not ", contest.held);
  for (uint32_t index = 0; index < claims; ++index) {
    if (contest.claims[index] / 2 >= kMaxSlots) fail("there is no slot ", contest.claims[index] / 2);
  }
  return uint32_t(claims);
}

}  // namespace

uint32_t Driver::read(uint32_t offset) {
  ++accesses_;
  return bus_->read(offset);
}

void Driver::write(uint32_t offset, uint32_t value) {
  ++accesses_;
  bus_->write(offset, value);
}

template <typename Condition>
std::optional<uint32_t> Driver::poll(uint32_t offset, Seconds limit, Condition done) {
  ++accesses_;
  const Seconds deadline = bus_->now() + limit;
  // The last look comes after the deadline, so that a thread that was not scheduled does not blame the block.
  bool late = false;
  for (uint32_t polls = 0;; ++polls) {
    const uint32_t word = bus_->read(offset);
    if (done(word)) return word;
    if (late) return std::nullopt;
    bus_->pause(polls);
    late = bus_->now() > deadline;
  }
}

Driver::Driver(std::unique_ptr<Bus> bus, Seconds timeout) : bus_(std::move(bus)), timeout_(timeout) {
  if (const uint32_t id = read(kRegId); id != kIdentity) {
    fail("is not a Ringlock block: its identity is 0x", std::hex, id, ", not 0x", kIdentity);
  }
  identity_ = {read(kRegVersion), read(kRegSource), read(kRegBuild), read(kRegWindowCycles), 0};
  if (const uint32_t major = kVersionMajor.of(identity_.version); major != kMajorVersion) {
    fail("has version ", major, " of the registers, and this driver needs version ", kMajorVersion);
  }
  if (identity_.source < kSourceFabric || identity_.source > kSourceModel) {
    fail("names an unknown source, ", identity_.source);
  }
  if (identity_.windowCycles == 0 || identity_.windowCycles > kClockHz) {
    fail("names an impossible window of ", identity_.windowCycles, " cycles");
  }
  // Version 1.0 has a batch in each window, and would count a read of the newer register as a fault.
  identity_.sampleCycles = keepsSamples() ? read(kRegSampleCycles) : identity_.windowCycles / kBatchSamples;
  if (identity_.sampleCycles == 0 || identity_.sampleCycles > std::min(identity_.windowCycles, kClockHz / 10)) {
    fail("names an impossible ", identity_.sampleCycles, " cycles between samples");
  }
}

// The fabric can be loaded again under a mapping, and a write would then reach somebody else's registers.
void Driver::requireSameBlock() {
  const uint32_t id = read(kRegId);
  if (id == kIdentity && read(kRegBuild) == identity_.build) return;
  synchronised_ = gaveUp_ = false;
  if (id == kIdentity) fail("the block was replaced by another build of it; restart to use that one");
  fail("the block was replaced: its identity is now 0x", std::hex, id, ", not 0x", kIdentity);
}

Status Driver::status() {
  requireSameBlock();
  // A window may end between the reads. Windows are long, so another try is enough.
  for (int tries = 0; tries < 3; ++tries) {
    Status status{read(kRegHealth), read(kRegAlarms), read(kRegFault), {}};
    for (uint32_t ring = 0; ring < kRings; ++ring) status.counts[ring] = read(wordAt(kRegCount, ring));
    const bool still = read(kRegHealth) == status.health;
    requireSameBlock();
    if (still) return status;
  }
  fail("the block's health register does not hold still");
}

bool Driver::stalled() {
  gaveUp_ = gaveUp_ && kReplySequence.of(read(kRegReply)) != kDoorbellSequence.of(read(kRegDoorbell));
  return gaveUp_;
}

void Driver::awaitWindow() {
  const uint32_t before = kHealthWindows.of(read(kRegHealth));
  const Seconds limit = Seconds(2.0 * identity_.windowCycles / kClockHz) + timeout_;
  if (!poll(kRegHealth, limit, [&](uint32_t health) { return kHealthWindows.of(health) != before; })) {
    fail("the block did not finish measuring its rings within ", limit.count(), " s");
  }
}

void Driver::setLimits(uint32_t ring, uint32_t low, uint32_t high) {
  if (ring >= kRings) fail("there is no ring ", ring);
  requireSameBlock();
  write(wordAt(kRegLowLimit, ring), low);
  write(wordAt(kRegHighLimit, ring), high);
}

uint32_t Driver::echo(uint32_t pattern) {
  requireSameBlock();
  write(kRegScratch, pattern);
  return read(kRegScratch);
}

std::vector<uint8_t> Driver::readSamples(uint32_t count) {
  if (!keepsSamples()) fail("has version 1.0 of the registers, which shows no raw samples; build the bitstream again");
  const Seconds limit = Seconds(2.0 * identity_.sampleCycles / kClockHz) + timeout_;
  std::vector<uint8_t> samples;
  samples.reserve(count);
  requireSameBlock();
  uint32_t next = read(kRegSampled);
  while (samples.size() < count) {
    const uint32_t first = next;
    const auto end = poll(kRegSampled, limit, [&](uint32_t sampled) { return sampled != first; });
    if (!end) fail("the block took no sample within ", limit.count(), " s");
    std::atomic_thread_fence(std::memory_order_acquire);
    for (; next != *end && next - first < kKeptSamples && samples.size() < count; ++next) {
      samples.push_back(uint8_t(kSampleRings.of(read(wordAt(kRegSample, next % kKeptSamples)))));
    }
    std::atomic_thread_fence(std::memory_order_acquire);
    // Only a later look shows that none was overwritten while it was read.
    const bool whole = *end - first < kKeptSamples && read(kRegSampled) - first < kKeptSamples;
    requireSameBlock();
    if (!whole) fail("samples were lost: the block was reset, or this process fell ", kKeptSamples, " behind");
  }
  return samples;
}

bool Driver::arbitrate(const Contest& contest, Arbitration& arbitration) {
  if (!synchronised_) synchronise();
  accesses_ = 0;
  requireSameBlock();
  load(contest);
  // Device memory keeps its order by itself. The fences are for a stand-in behind plain memory.
  std::atomic_thread_fence(std::memory_order_release);
  // Never 0, which a block that was just reset would seem to have answered.
  sequence_ = sequence_ % kDoorbellSequence.mask() + 1;
  write(kRegDoorbell, kDoorbellSequence.with(sequence_));
  const uint32_t reply = awaitReply();
  std::atomic_thread_fence(std::memory_order_acquire);

  checkFaults();
  if (kReplyOutcome.of(reply) == kOutcomeTooFewRings) return false;
  if (kReplyOutcome.of(reply) != kOutcomeOrdered) fail("the block refused a valid round as out of range");
  readTurns(contest.contenders, arbitration);
  const uint32_t health = read(kRegHealth);
  arbitration.cycles = kReplyCycles.of(reply);
  arbitration.accesses = accesses_;
  arbitration.windows = kHealthWindows.of(health);
  arbitration.passing = kHealthPassing.of(health);
  return true;
}

// Takes up the sequence where an earlier owner, or a round that was given up on, left it.
void Driver::synchronise() {
  requireSameBlock();
  if (stalled()) fail("the block has still not answered an earlier round");
  sequence_ = kDoorbellSequence.of(read(kRegDoorbell));
  awaitReply();
  faults_ = kFaultCount.of(read(kRegFault));
  synchronised_ = true;
}

void Driver::load(const Contest& contest) {
  const uint32_t claims = countClaims(contest);
  for (uint32_t index = 0; index < claims; index += 2) {
    const uint32_t odd = index + 1 < claims ? contest.claims[index + 1] : 0;
    write(wordAt(kRegClaim, index / 2), kClaimEven.with(contest.claims[index]) | kClaimOdd.with(odd));
  }
  uint32_t first = contest.held;
  for (uint32_t index = 0; index < contest.contenders; ++index) {
    const uint32_t end = first + contest.lengths[index];
    write(wordAt(kRegList, index), kListFirst.with(first) | kListEnd.with(end));
    first = end;
  }
  write(kRegRequest,
        kRequestClaims.with(claims) | kRequestHeld.with(contest.held) | kRequestContenders.with(contest.contenders));
}

uint32_t Driver::awaitReply() {
  const auto reply = poll(kRegReply, timeout_, [&](uint32_t word) { return kReplySequence.of(word) == sequence_; });
  if (reply) return *reply;
  synchronised_ = false;
  gaveUp_ = true;
  fail("the block did not answer within ", timeout_.count(), " s");
}

void Driver::checkFaults() {
  const uint32_t fault = read(kRegFault);
  if (kFaultCount.of(fault) == faults_) return;
  faults_ = kFaultCount.of(fault);
  fail("the block dropped an access at 0x", std::hex, kFaultAddress.of(fault), ", for cause ", kFaultCause.of(fault));
}

void Driver::readTurns(uint32_t contenders, Arbitration& arbitration) {
  std::bitset<kMaxContenders> seen;
  for (uint32_t turn = 0; turn < contenders; ++turn) {
    const uint32_t word = read(wordAt(kRegTurn, turn));
    const uint32_t contender = kTurnContender.of(word);
    const uint32_t result = kTurnResult.of(word);
    const bool rivalWentFirst = result == kResultLostToRival && seen[kTurnRival.of(word)];
    const bool knownResult = result == kResultGranted || result == kResultLostToHold || rivalWentFirst;
    if (contender >= contenders || seen[contender] || !knownResult) {
      fail("the block gave an impossible turn ", turn, ": 0x", std::hex, word);
    }
    seen[contender] = true;
    arbitration.order[turn] = contender;
    arbitration.results[contender] = result == kResultGranted      ? Arbitration::kGranted
                                     : result == kResultLostToHold ? Arbitration::kLostToHold
                                                                   : int32_t(kTurnRival.of(word));
  }
}

}  // namespace ringlock
