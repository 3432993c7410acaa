//! Lua scripts, with the keys that they touch.

use redis::aio::ConnectionLike;
use redis::{Cmd, ErrorKind, FromRedisValue, RedisResult, ServerErrorKind, ToRedisArgs};

pub struct Script {
    code: &'static str,
    hash: String,
}

pub struct Call<'a> {
    script: &'a Script,
    keys: Vec<String>,
    arguments: Vec<Vec<u8>>,
    hash_tag: Option<&'a str>,
}

impl Script {
    pub fn new(code: &'static str) -> Self {
        Self { code, hash: redis::Script::new(code).get_hash().to_owned() }
    }

    /// `keys` are all that the script touches. A Redis Cluster needs them in one slot.
    pub fn call(&self, keys: Vec<String>) -> Call<'_> {
        Call { script: self, keys, arguments: Vec::new(), hash_tag: None }
    }
}

impl<'a> Call<'a> {
    pub fn arg(mut self, argument: impl ToRedisArgs) -> Self {
        argument.write_redis_args(&mut self.arguments);
        self
    }

    /// On a Redis Cluster, `agentrouter:NAME` becomes `agentrouter:{TAG}:NAME`, which puts the keys
    /// in one slot. Elsewhere they keep the names that every version of the gateway knows.
    pub fn in_one_slot(self, tag: &'a str) -> Self {
        Self { hash_tag: Some(tag), ..self }
    }

    /// A server that lacks the script gets it with the call. `SCRIPT LOAD` would go to every node
    /// of a Redis Cluster, and fail if any replica were away.
    pub(super) async fn send<T: FromRedisValue>(
        &self,
        to: &mut impl ConnectionLike,
        is_sharded: bool,
    ) -> RedisResult<T> {
        match self.command("EVALSHA", &self.script.hash, is_sharded).query_async(to).await {
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {}
            outcome => return outcome,
        }
        self.command("EVAL", self.script.code, is_sharded).query_async(to).await
    }

    fn command(&self, name: &str, script: &str, is_sharded: bool) -> Cmd {
        let mut command = redis::cmd(name);
        command.arg(script).arg(self.keys.len());
        for key in &self.keys {
            match self.hash_tag.filter(|_| is_sharded) {
                Some(tag) => command.arg(key.replacen(':', &format!(":{{{tag}}}:"), 1)),
                None => command.arg(key),
            };
        }
        self.arguments.iter().for_each(|argument| _ = command.arg(argument));
        command
    }
}
