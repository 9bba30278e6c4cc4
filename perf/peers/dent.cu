// Point hits in raw CUDA: a block a hit, a thread a node, the engine's culling and tiles.

struct Rules {
    float min_radius_in_cells, min_delta_v, stiffness, max_dent_per_hit, base_radius, radius_per_delta_v;
    float lateral_scale, crumple_ratio, drag_fraction, noise_amount, bulge, bulge_down_share, max_displacement;
    float clearance, underside, low[3], cell[3], size[3], stiffest;
};

struct Plan {
    float centre[3], direction[3], drag[3], depth, per_fold, per_radius, per_lateral, shelter, wear;
    int first[3], count[3], body;  // first and count are in tiles
    unsigned key;
};

__device__ inline unsigned mix(unsigned key, unsigned value) {
    unsigned bits = key + (value + 1u) * 0x9E3779B9u;
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6Bu;
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35u;
    return bits ^ (bits >> 16);
}

__device__ inline int tile_of(const Rules& r, int i, int j, int k) {
    return (i * (int(r.size[1]) / 4) + j) * (int(r.size[2]) / 4) + k;
}

__device__ inline long long lattice_floats(const Rules& r) { return 4LL * int(r.size[0] * r.size[1] * r.size[2]); }

// A row of `hits` is the point, the direction, the slide and delta_v.
extern "C" __global__ void plan_dents(
    const Rules* rules, const float* lattices, const float* nodes, float* bounds, unsigned* dent_count,
    const unsigned* keys, const int* bodies, const float* hits, Plan* plans, int hit_count
) {
    const int h = blockIdx.x * blockDim.x + threadIdx.x;
    if (h >= hit_count) return;
    const Rules r = *rules;
    const float *point = hits + 10 * h, *d = point + 3, *slide = point + 6, delta_v = point[9];
    Plan plan;
    plan.body = bodies[h];
    int corner[3], near[3];
    float share[3], square = 0, sliding = 0;
    plan.shelter = 0;
    for (int a = 0; a < 3; a++) {
        const float cells = (point[a] - r.low[a]) / r.cell[a];
        near[a] = int(cells + 0.5f);
        corner[a] = int(fminf(cells, r.size[a] - 2));
        share[a] = cells - corner[a];
        plan.centre[a] = point[a];
        plan.direction[a] = d[a];
        plan.shelter += fabsf(d[a]) * r.cell[a];
        square += slide[a] * d[a];
    }
    for (int c = 0; c < 8; c++) {
        const int i = corner[0] + (c >> 2), j = corner[1] + (c >> 1 & 1), k = corner[2] + (c & 1);
        const float* moved = lattices + plan.body * lattice_floats(r) + tile_of(r, i, j >> 2, k >> 2) * 64 + (j & 3) * 4 + (k & 3);
        const float weight = (c & 4 ? share[0] : 1 - share[0]) * (c & 2 ? share[1] : 1 - share[1]) * (c & 1 ? share[2] : 1 - share[2]);
        for (int a = 0; a < 3; a++) plan.centre[a] += moved[16 * a] * weight;
    }
    for (int a = 0; a < 3; a++) {
        plan.drag[a] = slide[a] - d[a] * square;
        sliding += plan.drag[a] * plan.drag[a];
    }
    sliding = sqrtf(sliding);
    plan.depth = fminf(r.stiffness * (delta_v - r.min_delta_v), r.max_dent_per_hit);
    const float here = nodes[tile_of(r, near[0], near[1] >> 2, near[2] >> 2) * 80 + 48 + (near[1] & 3) * 4 + (near[2] & 3)];
    const float longest = fmaxf(r.cell[0], fmaxf(r.cell[1], r.cell[2]));
    const float radius = fmaxf(r.base_radius + r.radius_per_delta_v * delta_v, r.min_radius_in_cells * longest);
    const float fold = fmaxf(fmaxf(r.crumple_ratio, 1.8f) * plan.depth * here, radius), lateral = radius * r.lateral_scale;
    plan.per_fold = 1 / fold, plan.per_radius = 1 / radius, plan.per_lateral = 1 / lateral;
    plan.wear = 0.6f * plan.depth / (plan.depth + 20) + 0.7f * sliding / fmaxf(sliding, delta_v);
    plan.key = mix(keys[plan.body], ++dent_count[plan.body]);
    for (int a = 0; a < 3; a++) {
        plan.drag[a] *= r.drag_fraction / fmaxf(sliding, delta_v);
        float &least = bounds[6 * plan.body + a], &greatest = bounds[6 * plan.body + 3 + a];
        const float across = lateral * lateral * fmaxf(1 - d[a] * d[a], 0);
        const float ahead = sqrtf(across + fold * fold * d[a] * d[a]);
        const float behind = sqrtf(across + radius * radius * d[a] * d[a]) + plan.shelter * fabsf(d[a]);
        const float first = ceilf((plan.centre[a] - greatest - (d[a] > 0 ? behind : ahead) - r.low[a]) / r.cell[a]);
        const float last = floorf((plan.centre[a] - least + (d[a] > 0 ? ahead : behind) - r.low[a]) / r.cell[a]);
        plan.first[a] = int(fmaxf(first, 0)) >> (a ? 2 : 0);
        plan.count[a] = max((int(fminf(last, r.size[a] - 1)) >> (a ? 2 : 0)) - plan.first[a] + 1, 0);
        const float deepest = plan.depth * r.stiffest, aside = 0.75f * r.bulge;
        least = fmaxf(least + (fminf(d[a], 0) + fminf(plan.drag[a], 0) - aside) * deepest, -r.max_displacement);
        greatest = fminf(greatest + (fmaxf(d[a], 0) + fmaxf(plan.drag[a], 0) + aside) * deepest, r.max_displacement);
    }
    plans[h] = plan;
}

extern "C" __global__ void move_nodes(
    const Rules* __restrict__ rules, float* __restrict__ lattices, const float* __restrict__ nodes, const Plan* __restrict__ plans
) {
    const Rules& r = *rules;
    const Plan p = plans[blockIdx.x];
    const int lane = threadIdx.x & 15;
    for (int n = threadIdx.x >> 4; n < p.count[0] * p.count[1] * p.count[2]; n += blockDim.x >> 4) {
        const int tile = tile_of(r, p.first[0] + n / (p.count[1] * p.count[2]), p.first[1] + n / p.count[2] % p.count[1], p.first[2] + n % p.count[2]);
        float* state = lattices + p.body * lattice_floats(r) + tile * 64 + lane;
        const float* node = nodes + tile * 80 + lane;
        float moved[3], offset[3], along = 0, squared = 0, size = 1e-20f;
        for (int a = 0; a < 3; a++) {
            moved[a] = state[16 * a];
            offset[a] = node[16 * a] + moved[a] - p.centre[a];
            along += offset[a] * p.direction[a];
            squared += offset[a] * offset[a];
        }
        const float axial = fmaxf(along, 0) * p.per_fold + fminf(along + p.shelter, 0) * p.per_radius;
        const float q = (squared - along * along) * p.per_lateral * p.per_lateral + axial * axial;
        if (q >= 1) continue;
        const float weight = (1 - q) * (1 - q) * (1 + 0.5f * q), fold = node[48] * p.depth * weight;
        const float swell = fold * p.per_lateral * r.bulge * (1 - r.bulge_down_share) * 1.5f;
        const float sag = fold * q * 4 * r.bulge * r.bulge_down_share;
        const float noise = (mix(p.key, tile * 16 + lane) >> 8) * (1.0f / (1 << 24));
        const float push = fold * (1 - r.noise_amount * noise) - swell * along + sag * p.direction[2];
        moved[2] -= sag;
        for (int a = 0; a < 3; a++) {
            moved[a] += push * p.direction[a] + swell * offset[a] + fold * p.drag[a];
            if (a == 2) moved[a] = fmaxf(moved[a], -r.clearance - 0.75f * fmaxf(node[32] - r.underside, 0));
            size += moved[a] * moved[a];
        }
        const float kept = fminf(node[64] * rsqrtf(size), 1);
        for (int a = 0; a < 3; a++) state[16 * a] = moved[a] * kept;
        state[48] = fminf(state[48] + weight * weight * p.wear, 1);
    }
}
