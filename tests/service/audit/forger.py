"""A forger who changes a recipe and a witness, then claims all that the check will give."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np

from wmdp_engine.decisions import DecisionTable
from wmdp_engine.packing import to_json, to_npy, witness_arrays
from wmdp_engine.search.witness import search
from wmdp_engine.trusted import formats
from wmdp_engine.trusted.bounds.claims import Claims
from wmdp_engine.trusted.bounds.formulas import FormulaWitness, formula_bounds
from wmdp_engine.trusted.bounds.kinds import check_any
from wmdp_engine.trusted.documents.archive import RECIPE, WITNESS, arrays_in
from wmdp_engine.trusted.models.build import build, fits_in
from wmdp_engine.trusted.models.logs.grids import log_grids

SIZES = [5e-324, 1e-310, 1e-200, 1e-17, 1e-3, 0.5, 2.0, 1e3, 5e11, 1e15, 1e17, 1e40, 1e100]
COUNTS = [1, 1, 2, 2, 3, 4, 7, 30]
OFFSETS = [sign * 10.0**power for sign in (-1, 1) for power in range(11, 15)]


class Forger:
    """Changes `forgery` in place. `moves` tells what it did."""

    def __init__(self, forgery, rng):
        self.forgery, self.rng, self.moves = forgery, rng, []

    def forge(self):
        if self.chance(0.25):
            self.play(self.claim_format_1)
        # Where the engine gives up on a change, the forger hands in what is there so far.
        with np.errstate(all="ignore"), suppress(Exception):
            recipe = json.loads(self.forgery.files[RECIPE])
            if changed := self.chance(0.6):
                for _ in range(self.pick([1, 1, 2])):
                    self.play(self.pick(self.recipe_moves(recipe)), recipe)
                self.forgery.files[RECIPE] = to_json(recipe)
            format, problem, tables, parsed, _ = self.evidence()
            model = build(problem, tables, parsed, format=format)
            arrays = arrays_in(self.forgery.files, WITNESS)
            if self.chance(0.4):
                arrays = self.play(self.argue_for_a_bad_policy, model)
            elif changed:
                arrays = witness_arrays(search(model).witness)
            if "upper_steps" in arrays and self.chance(0.5):
                arrays = self.play(self.argue_as_if_every_policy_ends, arrays)
            moves = [self.bend] * 4 + [self.drop_couples, self.deform]
            if "upper_steps" in arrays:
                # This check refuses a vector that is off, where the others correct it.
                moves += [self.stretch] * 8 + [self.trade_digits] * 8 + [self.restate_standing]
            for _ in range(self.pick([0, 1, 1, 2])):
                self.play(self.pick(moves), arrays)
            if self.chance(0.7):
                self.play(self.find_the_best_offset, model, arrays)
            self.hand_in(arrays)
            self.claim(problem, parsed, Claims(model, check_any(model, self.evidence().witness)))

    def chance(self, p):
        return self.rng.random() < p

    def pick(self, options):
        options = list(options)
        return options[self.rng.integers(len(options))]

    def play(self, move, *arguments):
        self.moves.append(move.__name__)
        return move(*arguments)

    def evidence(self):
        return formats.read(self.forgery.certificate["format"], self.forgery.files)

    def claim_format_1(self):
        self.forgery.certificate["format"] = 1
        self.forgery.document("recipe", lambda r: [r.pop("resolution"), r.pop("atoms")])

    def recipe_moves(self, recipe):
        moves = {
            "resolution": [self.odd_resolution] * 2,
            "atoms": [self.odd_atoms],
            "edges": [self.odd_edges] * 3,
            "ranks": [self.odd_ranks] * 2,
            "bins": [self.odd_bins],
            "cuts": [self.odd_cuts] * 2,
            "ridge": [self.odd_ridge] * 2,
            "shares": [self.odd_shares],
        }
        found = [move for field in moves if recipe.get(field) for move in moves[field]]
        return found or [self.odd_shares]

    def odd_resolution(self, recipe):
        resolution, share = recipe["resolution"], self.pick([0.4, 1])
        for name, value in resolution.items():
            if self.chance(share):
                ladder = [self.pick(SIZES) for _ in range(self.pick([0, 1, 3]))]
                odd = {int: self.pick(COUNTS), float: self.pick(SIZES), list: ladder}
                resolution[name] = odd[type(value)]
        if self.chance(0.1):
            resolution[self.pick(resolution)] = self.pick([0, -1, [-1.0], None])
        # Integer noise may now be read by its ranks.
        for name in recipe["bins"]:
            recipe["ranks"][name] = [1, 5, 20, 36, 40]

    def odd_atoms(self, recipe):
        recipe["atoms"] = self.pick([0, 2**30, *COUNTS])

    def odd_edges(self, recipe):
        model = self.evidence().problem.model
        if model.type == "transitions" and self.chance(0.8):
            recipe["edges"] = self.pick(log_grids(model, self.evidence().problem.criterion)[:10])
            return
        name = self.pick(recipe["edges"])
        edges = np.array(recipe["edges"][name])
        low, high = edges[[0, -1]]
        inner = self.pick([edges, edges, edges, edges[::5], [], self.rng.uniform(low, high, 9)])
        near = self.neighbours(self.pick([0.0, *edges]))
        edges = np.unique(np.clip([low, high, *inner, *near], low, high))
        broken = [edges[1:], edges[::-1], np.repeat(edges, 2), edges[:0]]
        recipe["edges"][name] = (self.pick(broken) if self.chance(0.1) else edges).tolist()

    def neighbours(self, point):
        """A run of floats with none between them."""
        run = [point]
        for _ in range(self.pick([0, 2, 3, 3])):
            run = [np.nextafter(run[0], -np.inf), *run, np.nextafter(run[-1], np.inf)]
        return run

    def odd_ranks(self, recipe):
        name = self.pick(recipe["ranks"])
        n = recipe["ranks"][name][-1]
        some = sorted(set(self.rng.integers(1, max(n, 1) + 1, self.pick(COUNTS)).tolist()))
        odd = [[1], [n], [n - 1, n], [0, n], [1, n + 1], [n, 1], [2, 2]]
        recipe["ranks"][name] = some if self.chance(0.6) else self.pick(odd)

    def odd_bins(self, recipe):
        recipe["bins"][self.pick(recipe["bins"])] = self.pick([0, *COUNTS])

    def odd_cuts(self, recipe):
        name = self.pick(recipe["cuts"])
        cuts = np.array(recipe["cuts"][name] or [0.0])
        far = [self.pick([-1, 1]) * self.pick(SIZES) for _ in range(self.pick([0, 1, 4]))]
        kept = self.pick([cuts[::-1], cuts[::9], cuts[:1], cuts[-1:], cuts + 0.5, []])
        near = self.neighbours(self.pick(cuts)) * self.pick([0, 1, 2])
        recipe["cuts"][name] = [float(cut) for cut in (*kept, *far, *near)]

    def odd_ridge(self, recipe):
        recipe["ridge"][self.pick(recipe["ridge"])] = self.pick([0.0, *SIZES])

    def odd_shares(self, recipe):
        name = self.pick([*recipe["shares"], "nothing"])
        recipe["shares"][name] = self.pick([5e-324, 1e-310, 1e-200, 1e-17, 1e-6, 0.5, -0.5])

    def argue_for_a_bad_policy(self, model):
        """With the best vectors that the search can find for it."""
        allowed = model.allowed_everywhere
        liking = self.rng.random(allowed.shape if self.chance(0.5) else allowed.shape[1])
        policy = np.where(allowed, liking, -1).argmax(axis=1)
        if model.supplied:
            return witness_arrays(replace(search(model).witness, policy=policy))
        witness = search(replace(model, supplied=model.certified(policy))).witness
        beside = {"supplied", "rival", "supplied_lower", "learned_upper"} & witness.PARTS.keys()
        return witness_arrays(replace(witness, policy=policy, **dict.fromkeys(beside)))

    def argue_as_if_every_policy_ends(self, arrays):
        """In the form of stored certificates of total cost, with τ the same wherever runs go on."""
        parts = ("_fine", "_steps", "_standing")
        older = {name: array for name, array in arrays.items() if not name.endswith(parts)}
        for prefix in ("", "exact_") if "exact_upper" in arrays else ("",):
            upper = older[f"{prefix}values"] = older[f"{prefix}upper"]
            older[f"{prefix}steps"] = (upper != 0) * self.pick([30.0, 1e3, 1e3, 1e6])
        return older

    def bend(self, arrays):
        """Other numbers in one vector, or the same change in all."""
        size, rng = self.pick([-1, 1]) * self.pick(SIZES), self.rng
        change = self.pick(
            [
                lambda v: v + size,
                lambda v: np.where(v == 0, 0.0, v + size),
                lambda v: v * size,
                lambda v: v * size * 1e145,
                lambda v: v + size * rng.normal(size=v.shape),
                lambda v: v + size * (rng.random(v.shape) < 0.2),
                lambda v: v * rng.uniform(0.5, 1.1),
                lambda v: v - rng.uniform(0, 2) * v.std() * (rng.random(v.shape) < 0.7),
                lambda v: np.full_like(v, size),
                lambda v: np.zeros_like(v),
            ]
        )
        names = [name for name, array in arrays.items() if array.dtype == float and array.size]
        for name in names if self.chance(0.3) else [self.pick(names)]:
            arrays[name] = change(arrays[name])

    def proof_in(self, arrays):
        return self.pick(name.removesuffix("_fine") for name in arrays if name.endswith("_fine"))

    def stretch(self, arrays):
        """One side's values, outward or by a hair inward."""
        name = self.proof_in(arrays)
        outward = self.pick([-1e-6, -1e-9, 1e-9, 1e-3, 0.1, 0.9])
        arrays[name] = arrays[name] * (1 + outward if "upper" in name else 1 - outward)

    def trade_digits(self, arrays):
        """Between the two floats that hold a value. Their sum changes only by its rounding."""
        name = self.proof_in(arrays)
        traded = arrays[name] * self.pick([-1, 2.0**-30, 0.5, 0.5, 1, 1, 1e9])
        arrays |= {name: arrays[name] - traded, f"{name}_fine": arrays[f"{name}_fine"] + traded}

    def restate_standing(self, arrays):
        name = f"{self.proof_in(arrays)}_standing"
        arrays[name] = self.rng.choice([-1.0, 0, 0, 1, 2], arrays[name].shape)

    def drop_couples(self, arrays):
        for names in (("pairs", "pair_values"), ("rival_pairs", "rival_values")):
            if names[0] in arrays:
                kept = self.rng.random(arrays[names[0]].size) < self.pick([0.8, 0.97])
                arrays |= {name: arrays[name][kept] for name in names}

    def deform(self, arrays):
        name = self.pick(arrays)
        array = arrays.pop(name)
        kinds = [bool, np.int8, np.int64, np.uint64, np.float16, np.float32, ">f8", "U3"]
        shapes = [array[1:], array[:0], array[:1], array[None], array[:, None], array[::-1]]
        others = [np.tile(array, 2), -array.astype(float), np.full(array.shape, np.nan)]
        extra = self.pick(["steps", "estimate", "more", f"exact_{name}", "rival_pairs"])
        arrays |= self.pick(
            [
                {},
                {name: array.astype(self.pick(kinds))},
                {name: self.pick(shapes + others)},
                {name: array, extra: array},
            ]
        )

    def find_the_best_offset(self, model, arrays):
        """The constant in v̂ at which rounding does the most for `measured`."""

        def measured(values):
            certified = model.certified(arrays["policy"]).mask
            bound = formula_bounds(
                model.criterion, model.regularity, FormulaWitness(values), certified
            )[0].loss_bound
            return np.inf if bound is None else bound

        # A deformed witness is handed in as it is.
        with suppress(Exception):
            arrays["values"] = min((arrays["values"] + each for each in OFFSETS), key=measured)

    def hand_in(self, arrays):
        files = self.forgery.files
        for name in [name for name in files if name.startswith(WITNESS)]:
            del files[name]
        files |= {f"{WITNESS}{name}.npy": to_npy(array) for name, array in arrays.items()}

    def claim(self, problem, recipe, claims):
        """The check's own numbers, with no padding."""
        model, found, cell = claims.model, claims.found, claims.cell
        lower, upper = claims.in_user_sign(found.lower, found.upper)
        self.forgery.files |= DecisionTable(
            found.policy, lower, lower, upper, found.loss
        ).to_files()

        def value(lower, upper):
            return {"estimate": lower[cell], "lower": lower[cell], "upper": upper[cell]}

        offered = {b.method: b.loss_bound for b in found.bounds if b.loss_bound is not None}
        beats = claims.trivial is None or claims.loss < claims.trivial / 2
        verdict, certificate = "certified" if beats else "uninformative", self.forgery.certificate
        certificate |= {
            "recommendation": None,
            "optimal": False,
            "verdict": verdict,
            "target": claims.target(problem, verdict),
            "confidence": problem.confidence if recipe.shares else 1.0,
            "alpha_shares": recipe.shares,
            "assumptions": [],
            "loss_bound": claims.loss,
            "relative_loss_bound": claims.relative_loss,
            "loss_lower_bound": claims.least_loss,
            "method": min(offered, key=offered.get),
            "bounds": [bound.model_dump() for bound in found.bounds],
            "value": value(lower, upper),
            "learned_value": found.learned and value(*claims.in_user_sign(*found.learned)),
        }
        for each in certificate["parameters"]:
            each["lower"], each["upper"] = fits_in(model)[each["equation"]].intervals[each["name"]]
        if certificate["comparison"]:
            certificate["comparison"]["exact_loss"] = offered["exact"]
