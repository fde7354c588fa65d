//! The flags of `run`, as `sweep` takes them.

/// They are kept as they were typed, so that each job can be given them.
pub struct JobFlags {
    pub paths: Vec<String>,
    pub model: Option<String>,
    pub out: Option<String>,
    pub others: Vec<String>,
}

impl JobFlags {
    fn all() -> Vec<clap::Arg> {
        let run =
            <crate::cli::run::Arguments as clap::Args>::augment_args(clap::Command::new("run"));
        let is_the_sweeps = |flag: &&clap::Arg| {
            ["json", "shard", "learned", "after", "unsure", "policy", "seen", "annotate"]
                .contains(&flag.get_id().as_str())
        };
        // Each job is checked as a run, so their rules need not hold here.
        let plain = |flag: &clap::Arg| {
            let own = clap::Arg::new(flag.get_id().clone()).help_heading(
                flag.get_help_heading().map(String::from).map(|heading| &*heading.leak()),
            );
            let own = own
                .long(flag.get_long().map(|long| &*long.to_owned().leak()))
                .help(flag.get_help().cloned().unwrap_or_default());
            match flag.get_action().takes_values() {
                true if flag.is_positional() => own.required(true).num_args(1..).value_name("PLAN.toml|SUITE").help("A plan, whose paths are taken from its own folder, or the findings for --quantizations"),
                true => own.action(clap::ArgAction::Append).num_args(flag.get_num_args().unwrap_or(1.into())).value_names(flag.get_value_names().unwrap_or_default().to_vec()),
                false => own.action(clap::ArgAction::Set).num_args(0),
            }
        };
        run.get_arguments().filter(|flag| !is_the_sweeps(flag)).map(plain).collect()
    }
}

impl clap::Args for JobFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        command.args(Self::all())
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for JobFlags {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        let values = |id: &str| {
            Vec::from_iter(matches.get_many::<String>(id).into_iter().flatten().cloned())
        };
        let mut others = Vec::new();
        for flag in Self::all()
            .iter()
            .filter(|flag| !["paths", "model", "out"].contains(&flag.get_id().as_str()))
        {
            let (id, long) = (flag.get_id().as_str(), flag.get_long().unwrap_or_default());
            others.extend(
                (matches.contains_id(id) && values(id).is_empty()).then(|| format!("--{long}")),
            );
            others.extend(values(id).iter().map(|value| format!("--{long}={value}")));
        }
        Ok(Self {
            paths: values("paths"),
            model: values("model").pop(),
            out: values("out").pop(),
            others,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
