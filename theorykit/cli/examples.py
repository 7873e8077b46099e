"""The examples at the end of each help page, as {purpose: arguments}. The tests run them all."""

EXAMPLES = {
    "one-step": {
        "The risk before and after one step": "--student tanh --teacher softplus --psi1 4 "
        "--psi2 2 --eta 1 --ridge 1e-4 --noise-std 0.25",
        "A table over two parameters": "--student relu --teacher relu --psi1 2,4,inf --psi2 2 "
        "--eta 1,10 --ridge 0.01 --noise-std 0 --show delta",
    },
    "conjugate-kernel": {"The edges of the spectrum": "--student relu --psi1 2 --psi2 3"},
    "linear-ridge": {
        "The risk, and the ridge that minimises it": "--teacher relu --psi1 2 --ridge 0.1 "
        "--noise-std 0.5 --show risk optimal_ridge",
    },
    "tangent-kernel": {
        "The risk with two samples per dimension": "--student relu --teacher relu --psi1 2 "
        "--ridge 0.1 --noise-std 0.5",
    },
    "two-layer": {
        "Train 5 small networks": "--student relu --teacher relu --d 32 --n 128 --width 64 "
        "--eta 1 --ridge 0.01 --trials 5 --seed 0",
    },
    "spiked": {"What a kernel learns of a cubic target": "--link 'h2 + h3' --beta 0.6 --psi 5"},
    "convex-fit": {
        "Least squares on noisy labels": "--loss square --strength 0.5 --psi 2 "
        "--labels 'z + xi/5' --show estimation_error",
    },
    "expect": {
        "A closed form": "'erf(a*z + b)'",
        "30 digits, checked by simulation": "'tanh(z)^2' --digits 30 --check --seed 0",
    },
    "hermite": {"Six coefficients, with their closed forms": "relu --terms 6 --exact"},
    "information-exponent": {"The exponents, and where they jump": "'z^3 + a*z'"},
    "dual-kernel": {"E[relu(u) relu(v)] at correlation 1/2": "relu --rho 1/2"},
    "tau": {"The error at kappa = 1": "--student erf --teacher erf --kappa 1"},
    "tau-star": {"The least error, and its kappa": "--student erf --teacher erf"},
    "solve": {
        "A Stieltjes transform and its derivative": "'m = 1/(z + 1/(1 + g*m))' --set z=0.1 "
        "--set g=1/2 --diff z",
        "The equilibrium of a Potts magnet": "'s = (w - 1)/(w + 2)' --where 'w=exp(beta*s)' "
        "--domain s=0,1 --potential 'log(w + 2) - beta*s*(1 + s)/3' --set beta=2.9",
    },
    "check": {"Only the cases with these words in their names": "gaussian relu mu --jobs 1"},
    "errata": {"One erratum, with its evidence": "shifted-relu --evidence"},
}
